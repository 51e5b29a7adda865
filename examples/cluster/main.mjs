// Four workers on one key, against a limit that none is told: first each for itself, then as one through Redis.
import cluster from 'node:cluster'
import { once } from 'node:events'
import { fileURLToPath } from 'node:url'
import { startMockProvider } from 'llm-breakwater/testing'
import { hasRedis, startRedis } from '../../scripts/redis-server.mjs'

const WORKERS = 4
const CALLS = 50

/** @param {string} title @param {string} [redisUrl] */
async function rush(title, redisUrl) {
  const mock = await startMockProvider({ latency: 100, limits: { rpm: 4800, burst: 40, headers: false } })
  const env = { BASE_URL: mock.baseURL, API_KEY: mock.apiKey, REDIS_URL: redisUrl ?? '' }
  const workers = Array.from({ length: WORKERS }, () => cluster.fork(env))
  const replies = () => Promise.all(workers.map(async (worker) => (await once(worker, 'message'))[0]))
  await replies()

  const start = performance.now()
  for (const worker of workers) worker.send(CALLS)
  const answered = (await replies()).reduce((sum, count) => sum + count)
  const seconds = ((performance.now() - start) / 1000).toFixed(1)
  console.log(`${title}: ${answered} of ${WORKERS * CALLS} answered in ${seconds} s, ${mock.stats.rateLimited} refused`)
  for (const worker of workers) worker.disconnect()
  await mock.close()
}

const given = process.argv[2]
if (!given && !hasRedis()) {
  console.error('Install redis-server, or give a URL: node examples/cluster/main.mjs redis://127.0.0.1:6379')
  process.exit(2)
}
const own = given ? undefined : await startRedis()
cluster.setupPrimary({ exec: fileURLToPath(new URL('worker.mjs', import.meta.url)) })
await rush('Each for itself')
await rush('Through Redis', given ?? own?.url)
await own?.stop()
