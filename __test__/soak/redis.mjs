// A Redis that is killed and started again, empty, on the same port.
import { setTimeout } from 'node:timers/promises'
import { hasRedis, startRedis } from '../../scripts/redis-server.mjs'
import { seeded } from './random.mjs'

/** Nothing if `redis-server` is not on the PATH. */
export async function startUnreliableRedis(seed) {
  if (!hasRedis()) return undefined
  const random = seeded(seed, 'redis')
  let server = await startRedis()

  async function restart() {
    const { port } = server
    // While it is down, the system may lend its port to someone's outgoing connection.
    while (!(await startRedis({ port }).then((started) => (server = started), console.error))) await setTimeout(500)
  }

  const redis = {
    url: server.url,
    restarts: 0,
    /** Ends with Redis running. */
    async misbehave(signal) {
      const wait = (least, most) => setTimeout(random.between(least, most), true, { signal }).catch(() => false)
      while (await wait(2000, 8000)) {
        // A stopped server keeps its sockets open and answers nothing.
        if (random.chance(0.3) && server.child.kill('SIGSTOP')) await wait(200, 2000)
        await server.stop()
        await wait(0, 2000)
        await restart()
        redis.restarts++
      }
    },
  }
  return redis
}
