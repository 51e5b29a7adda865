import assert from 'node:assert/strict'
import { fork } from 'node:child_process'
import { once } from 'node:events'
import { test } from 'node:test'
import { setTimeout as sleep } from 'node:timers/promises'
import { startMockProvider } from 'llm-breakwater/testing'
import { hasRedis, startRedis } from '../../scripts/redis-server.mjs'

const MISSING = 'redis-server is not installed (Debian and conda-forge have it under that name)'
const skip = !hasRedis() && `SKIPPED: ${MISSING}`
if (skip && process.env.REQUIRE_REDIS === '1') throw new Error(MISSING)

/**
 * On a starved machine Redis may answer too late, and the fleet then rightly stops sharing. Such a run proves nothing
 * about sharing, so it is made again. `stalls` is how often the test itself freezes Redis for a process.
 */
export function fleetTest(name, play, { stalls = 0 } = {}) {
  test(name, { skip, timeout: 180_000 }, async (t) => {
    for (let run = 1; ; run++) {
      const ends = []
      const stage = { after: (end) => ends.push(end), eventLists: [] }
      const isStall = ({ reason }) => reason === 'Redis did not answer in time'
      try {
        return await play(stage)
      } catch (error) {
        if (run === 4 || stage.eventLists.every((events) => events.filter(isStall).length <= stalls)) throw error
        t.diagnostic('Redis was late, so the test is run again')
      } finally {
        for (const end of ends.toReversed()) await end()
      }
    }
  })
}

export async function redisFor(t, settings) {
  const redis = await startRedis(settings)
  t.after(redis.stop)
  return redis
}

export async function mockFor(t, options) {
  const mock = await startMockProvider({ record: Infinity, ...options })
  t.after(() => mock.close())
  return mock
}

export async function until(condition, timeout = 30_000) {
  const end = performance.now() + timeout
  while (!(await condition())) {
    assert.ok(performance.now() < end, `never true: ${condition}`)
    await sleep(20)
  }
}

const COMMANDS = ['call', 'burst', 'series', 'respond', 'status', 'spend', 'resetLimits', 'checkHealth']

/** A process with one client. It resolves once the client knows whether Redis is in reach, unless `early`. */
export async function startMember(t, options, { env, early } = {}) {
  const child = fork(new URL('fleet-member.mjs', import.meta.url), [JSON.stringify(options)], { env, execArgv: [] })
  const exited = once(child, 'exit')
  t.after(() => child.kill('SIGKILL'))
  const events = []
  t.eventLists?.push(events)
  const replies = []
  child.on('message', ({ event, id, value }) => (event ? events.push(event) : replies[id](value)))
  const command =
    (name) =>
    (...args) =>
      new Promise((resolve) => child.send({ id: replies.push(resolve) - 1, name, args }))
  const redisEvents = () => events.filter(({ name }) => name === 'redis')
  await until(() => (early ? events : redisEvents()).length)
  return {
    ...Object.fromEntries(COMMANDS.map((name) => [name, command(name)])),
    child,
    exited,
    events,
    redisEvents,
    isConnected: () => redisEvents().at(-1)?.connected,
  }
}

export const startFleet = (t, size, ...rest) => Promise.all(Array.from({ length: size }, () => startMember(t, ...rest)))

export function assertAnswered(outcomes) {
  assert.deepEqual([outcomes].flat(2).filter(({ ok }) => !ok), [])
}

/** Three calls in each of two processes, with one slot between them. */
export async function assertSharesOneSlot(members, mock) {
  await until(() => members.every((member) => member.isConnected()))
  const from = mock.requests.length
  mock.set({ latency: 60 })
  assertAnswered(await Promise.all(members.map((member) => member.burst(3))))
  const times = mock.requests.slice(from).map(({ at }) => at)
  assert.deepEqual(times.slice(1).filter((at, index) => at - times[index] < 50), [], `sent at ${times}`)
}

/** Milliseconds. A loaded machine only adds to them, so they suit a lower bound. */
export async function timed(work) {
  const start = performance.now()
  assertAnswered(await work())
  return performance.now() - start
}
