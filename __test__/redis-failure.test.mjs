// Redis is never the outage.
import assert from 'node:assert/strict'
import { describe } from 'node:test'
import { setTimeout as sleep } from 'node:timers/promises'
import { freePort } from '../scripts/redis-server.mjs'
import { assertAnswered, assertSharesOneSlot, mockFor, redisFor } from './support/fleet.mjs'
import { fleetTest, startFleet, startMember, timed, until } from './support/fleet.mjs'

async function setUp(t, size, limits) {
  const [redis, mock] = await Promise.all([redisFor(t), mockFor(t)])
  const options = { ...mock.endpoint, redis: redis.url, limits }
  const members = await startFleet(t, size, options)
  for (const member of [...members, ...members]) assertAnswered(await member.call())
  return { redis, mock, members, options }
}

/** Each returns its cure. */
const FAILURES = {
  async 'down and then restarted'(redis, t) {
    await redis.stop()
    return () => redisFor(t, { port: redis.port })
  },
  async frozen(redis) {
    redis.child.kill('SIGSTOP')
    return () => redis.child.kill('SIGCONT')
  },
  async 'read-only'(redis, t) {
    await redis.cli('replicaof', '127.0.0.1', (await redisFor(t)).port)
    return () => redis.cli('replicaof', 'no', 'one')
  },
  async 'out of memory'(redis) {
    await redis.cli('config', 'set', 'maxmemory', 1)
    return () => redis.cli('config', 'set', 'maxmemory', 0)
  },
}

describe('a fleet whose Redis or processes fail', { concurrency: 3 }, () => {
  fleetTest("a killed process's slot comes back within 15 s, while a live call keeps its own", async (t) => {
    const { mock, members } = await setUp(t, 3, { maxConcurrent: 2 })
    const [live, killed, waiting] = members
    mock.set({ outage: { fault: 'hang' } })
    live.call()
    await mock.until(({ inFlight }) => inFlight === 1)
    await sleep(1000)
    killed.call()
    await mock.until(({ inFlight }) => inFlight === 2)
    const { received } = mock.stats
    killed.child.kill('SIGKILL')
    waiting.burst(2)
    await mock.until((stats) => stats.received > received, 15_000)
    await sleep(1000)
    assert.deepEqual([mock.stats.received, mock.stats.maxInFlight], [received + 1, 2])
  })

  for (const [name, fail] of Object.entries(FAILURES)) {
    const play = async (t) => {
      const { redis, mock, members } = await setUp(t, 2, { maxConcurrent: 1 })
      const cure = await fail(redis, t)
      for (const member of members) {
        assertAnswered(await member.call())
        await until(() => !member.isConnected())
        assert.match(member.redisEvents().at(-1).reason, /^Redis /)
        const later = await member.series(20)
        assertAnswered(later)
        assert.deepEqual(later.filter(({ queued }) => queued > 0), [])
      }
      await cure()
      await assertSharesOneSlot(members, mock)
    }
    fleetTest(`${name}: only the first call waits, the event says so, and sharing resumes`, play, {
      stalls: Number(name === 'frozen'),
    })
  }

  fleetTest('without Redis, each process keeps to its share of the limits', async (t) => {
    const { redis, mock, members } = await setUp(t, 2, { rpm: 2400, maxConcurrent: 4 })
    await redis.stop()
    const took = await timed(() => members[0].burst(40))
    assert.ok(took > 1800, `40 calls at half of 40 a second took ${took} ms`)
    mock.set({ latency: 300 })
    assertAnswered(await members[0].burst(6))
    assert.ok(mock.stats.maxInFlight <= 2, `${mock.stats.maxInFlight} in flight`)
  })

  fleetTest('a flushed Redis is given back what the fleet knew', async (t) => {
    const { redis, mock, members, options } = await setUp(t, 2, { maxConcurrent: 1 })
    mock.set({ limits: { rpm: 5000 } })
    await members[0].series(2)
    for (const member of members) await until(async () => (await member.status()).providers[0].limits.rpm)
    await redis.cli('flushall')
    await redis.cli('script', 'flush')
    mock.set({ limits: undefined })
    await assertSharesOneSlot(members, mock)
    const late = await startMember(t, options)
    await late.call()
    assert.equal((await late.status()).providers[0].limits.rpm, 5000)
  })

  fleetTest('a Redis that is down from the start is joined when it comes', async (t) => {
    const [port, mock] = await Promise.all([freePort(), mockFor(t)])
    const options = { ...mock.endpoint, redis: `redis://127.0.0.1:${port}`, limits: { maxConcurrent: 1 } }
    const members = await startFleet(t, 2, options)
    assertAnswered(await members[0].series(3))
    assert.deepEqual(members[0].redisEvents(), [{ name: 'redis', connected: false, reason: 'Redis cannot be reached' }])
    await redisFor(t, { port })
    await assertSharesOneSlot(members, mock)
  })

  fleetTest('the connection keeps no process alive, whether Redis answers or not', async (t) => {
    const { redis, members, options } = await setUp(t, 1)
    redis.child.kill('SIGSTOP')
    const connecting = await startMember(t, options, { early: true })
    assertAnswered(await connecting.call())
    for (const { child, exited } of [members[0], connecting]) {
      child.disconnect()
      assert.deepEqual(await exited, [0, null])
    }
  })
})
