// The process under test. The providers run elsewhere, so its memory, sockets and threads are the package's own.
import { existsSync, readdirSync } from 'node:fs'
import { setTimeout as sleep } from 'node:timers/promises'
import { Worker } from 'node:worker_threads'
import { seeded } from './random.mjs'
import { Traffic } from './traffic.mjs'

/** Well past the time that idle sockets are kept. */
const LONGEST_WIND_DOWN = 90_000

const settings = JSON.parse(process.argv[2])
const report = (problem) => process.send({ problem })
const countIn = (folder) => (existsSync(folder) ? readdirSync(folder).length : 0)

function measure() {
  globalThis.gc()
  const { rss, heapUsed } = process.memoryUsage()
  const [descriptors, threads] = ['/dev/fd', '/proc/self/task'].map(countIn)
  return { rss: rss / 1e6, heap: heapUsed / 1e6, descriptors, threads, uncollected: traffic.uncollected }
}

/** @returns {Promise<number>} How many. */
async function endWorkers(until) {
  const random = seeded(settings.seed, 'workers')
  let count = 0
  while (performance.now() < until) {
    const ending = random.pick(['terminate', 'exit', 'throw'])
    const workerData = { settings, name: `worker${count++}`, ending, lifetime: random.between(20, 800) }
    const worker = new Worker(new URL('worker.mjs', import.meta.url), { workerData })
    worker.on('message', ({ problem }) => (problem ? report(problem) : worker.terminate()))
    worker.on('error', (error) => error.message === 'planned' || report(`A worker threw ${error.stack}`))
    await new Promise((resolve) => worker.on('exit', resolve))
    // Between two workers, so that samples compare.
    process.send({ sample: measure() })
    await sleep(Math.max(0, Math.min(random.between(1000, 4000), until - performance.now())))
  }
  return count
}

const traffic = new Traffic(settings, 'main', report)
const before = measure()
const [workers] = await Promise.all([
  endWorkers(performance.now() + settings.duration),
  traffic.run(settings.rate, settings.duration),
])
process.send({ calm: true })
await traffic.recover()
process.send({ recovered: true })

// What stays: a link to each Redis, and what libuv opens at its first worker or pipe.
const SPARE = 6
// V8 may keep the last few objects that it saw.
const SPARE_OBJECTS = 10
const statuses = () => traffic.clients.flatMap((client) => client.getStatus().providers)
const leftOver = () => statuses().reduce((sum, { queued, inFlight }) => sum + queued + inFlight, 0)
await Promise.all(traffic.clients.map((client) => client.shutdown()))
const isAtRest = ({ descriptors, threads, uncollected }) =>
  descriptors <= before.descriptors + SPARE &&
  threads <= before.threads &&
  uncollected <= SPARE_OBJECTS &&
  leftOver() === 0
let after = measure()
for (
  const end = performance.now() + LONGEST_WIND_DOWN;
  !isAtRest(after) && performance.now() < end;
  after = measure()
) {
  await sleep(500)
}
if (!isAtRest(after)) report(`It never came to rest: ${JSON.stringify({ before, after, calls: leftOver() })}`)

// The process must now end by itself.
const { outcomes, events } = traffic
const { user, system } = process.cpuUsage()
const cpu = (user + system) / 1e6
process.send({ totals: { outcomes, events, workers, before, after, cpu } }, () => process.disconnect())
