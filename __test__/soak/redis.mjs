// A Redis that is killed and started again, empty, on the same port.
import { spawn, spawnSync } from 'node:child_process'
import { once } from 'node:events'
import { createServer } from 'node:net'
import { tmpdir } from 'node:os'
import { setTimeout } from 'node:timers/promises'
import { seeded } from './random.mjs'

async function freePort() {
  const server = createServer().listen(0, '127.0.0.1')
  await once(server, 'listening')
  const { port } = server.address()
  await once(server.close(), 'close')
  return port
}

/** Nothing if `redis-server` is not on the PATH. */
export async function startRedis(seed) {
  if (spawnSync('redis-server', ['--version']).error) return undefined
  const [port, random] = [await freePort(), seeded(seed, 'redis')]
  const args = ['--port', String(port), '--bind', '127.0.0.1', '--save', '']
  const start = () => spawn('redis-server', args, { cwd: tmpdir(), stdio: 'ignore' })
  let server = start()
  process.on('exit', () => server.kill('SIGKILL'))

  const redis = {
    url: `redis://127.0.0.1:${port}`,
    restarts: 0,
    async misbehave(signal) {
      const wait = (least, most) => setTimeout(random.between(least, most), true, { signal }).catch(() => false)
      while (await wait(2000, 8000)) {
        // A stopped server keeps its sockets open and answers nothing.
        if (random.chance(0.3) && server.kill('SIGSTOP')) await wait(200, 2000)
        if (server.kill('SIGKILL')) await once(server, 'exit')
        await wait(0, 2000)
        server = start()
        redis.restarts++
      }
    },
  }
  return redis
}
