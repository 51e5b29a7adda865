// What a provider's word can shut, for how long, and how to undo it.
import assert from 'node:assert/strict'
import { describe, test } from 'node:test'
import { ProtectedClient } from 'llm-breakwater'
import { assertAnswered, fleetTest, mockFor, redisFor, startFleet, until as eventually } from './support/fleet.mjs'
import { failureOf, messages, outcomeOf, request, several, single, statusOf, until } from './support/setup.mjs'

const DAY = { status: 429, headers: { 'retry-after': '86400' } }
const SOON = { deadline: 10_000 }
const epochIn = (seconds) => Math.ceil(Date.now() / 1000) + seconds
const OPTIONS = { concurrency: true, timeout: 60_000 }

describe('a long pause', OPTIONS, () => {
  test('a Retry-After of a day refuses calls unsent, until resetLimits()', async (t) => {
    const { client, mock } = await single(t)
    mock.script(DAY)
    await failureOf(client.chatCompletion(request, SOON))
    const { code, attempts, retryAfter, waitedFor } = await failureOf(client.chatCompletion(request, SOON))
    assert.deepEqual([code, attempts, waitedFor], ['ERATELIMIT', 0, 'pause'])
    assert.ok(retryAfter > SOON.deadline, `${retryAfter}`)
    assert.ok(statusOf(client).lanes[0].pausedUntil > Date.now() + SOON.deadline)

    client.resetLimits()
    assert.equal(statusOf(client).lanes[0].pausedUntil, undefined)
    assert.equal(await outcomeOf(client.chatCompletion(request, SOON)), 'echo: hi')
  })

  test('resetLimits() lets waiting calls go, also from a client that has made no call', async (t) => {
    const { client, mock } = await single(t)
    mock.script({ status: 429, headers: { 'retry-after': '300' } })
    await failureOf(client.chatCompletion(request, SOON))
    const waiting = outcomeOf(client.chatCompletion(request))
    await until(() => statusOf(client).queued === 1)
    new ProtectedClient(mock.endpoint).resetLimits()
    await mock.until(({ served }) => served === 1, 20_000)
    assert.equal(await waiting, 'echo: hi')
  })

  test('resetLimits(name) forgets only that provider, and keeps the ceilings that were given', async (t) => {
    const { client, a, b } = await several(t, {}, [{ limits: { maxConcurrent: 3 } }, {}])
    for (const mock of [a, b]) mock.set({ limits: { rpm: 600 } })
    for (const name of ['a', 'b']) await client.chatCompletion(request, { providers: [name] })

    client.resetLimits('a')
    assert.deepEqual(client.getStatus().providers.map(({ limits }) => limits), [{ maxConcurrent: 3 }, { rpm: 600 }])
    assert.throws(() => client.resetLimits('c'), { name: 'TypeError', message: /has a, b/ })
    assert.throws(() => client.resetLimits({ provider: 'a' }), TypeError)
  })

  test('resetLimits() after a shutdown brings back no ceiling', async (t) => {
    const { client, mock } = await single(t, { limits: { maxConcurrent: 1 } })
    await client.shutdown()
    client.resetLimits()
    const other = new ProtectedClient(mock.endpoint)
    await other.chatCompletion(request)
    assert.deepEqual(statusOf(other).limits, {})
  })

  fleetTest('resetLimits() in one process ends the pause in all', async (t) => {
    const [redis, mock] = await Promise.all([redisFor(t), mockFor(t)])
    const members = await startFleet(t, 2, { ...mock.endpoint, redis: redis.url })
    const isPaused = async (member) => (await member.status()).providers[0].lanes[0].pausedUntil !== undefined
    assertAnswered(await members[1].call())
    mock.script(DAY)
    await members[0].call(SOON)
    await eventually(async () => (await members[1].call(SOON)).code === 'ERATELIMIT')

    await members[1].resetLimits()
    await eventually(async () => !(await isPaused(members[0])))
    assertAnswered(await Promise.all(members.map((member) => member.call(SOON))))
  })
})

describe('a time since 1970', OPTIONS, () => {
  for (const [unit, factor] of [['seconds', 1], ['milliseconds', 1000]]) {
    test(`is read as one in Retry-After, in ${unit}`, async (t) => {
      const { client, mock } = await single(t)
      const end = epochIn(2)
      mock.script({ status: 429, headers: { 'retry-after': String(end * factor) } })
      assert.equal(await outcomeOf(client.chatCompletion(request, SOON)), 'echo: hi')
      assert.ok(Date.now() >= end * 1000 - 50)
    })

    test(`is read as one in a reset header, in ${unit}`, async (t) => {
      const { client, mock } = await single(t)
      const reset = String(epochIn(1) * factor)
      const limit = { 'x-ratelimit-limit-requests': '600', 'x-ratelimit-remaining-requests': '0' }
      mock.script({ status: 429, headers: { ...limit, 'x-ratelimit-reset-requests': reset } })
      assert.equal(await outcomeOf(client.chatCompletion(request, SOON)), 'echo: hi')
    })
  }

  test('that is past, or far beyond any plan, is ignored', async (t) => {
    for (const value of [epochIn(-3600), 99_999_999, 9e15]) {
      const { client, mock } = await single(t)
      mock.script({ status: 429, headers: { 'retry-after': String(value) } })
      assert.equal(await client.chatCompletion(messages, undefined, SOON), 'echo: hi', `${value}`)
    }
  })
})
