import assert from 'node:assert/strict'
import { test } from 'node:test'
import { HANG, held, inTurn, messages, request, several, single, sleep, times, until } from './support/setup.mjs'

const healthOf = (client) => client.getStatus().providers.map(({ health }) => health)

test('real calls set health, and nothing is probed unasked', async (t) => {
  const circuitBreaker = { failureThreshold: 2, resetTimeout: 60_000 }
  const { client, a, details, received } = await several(t, { circuitBreaker })
  assert.deepEqual(healthOf(client), ['unknown', 'unknown'])
  a.script('a', 503, 503)
  await inTurn(client, 3)
  const changes = details('health').filter(({ provider }) => provider === 'a')
  assert.deepEqual(changes.map(({ health }) => health), ['healthy', 'degraded', 'unhealthy'])
  const { successes, failures, consecutiveFailures, lastCheck, latency } = client.getStatus().providers[0]
  assert.deepEqual([successes, failures, consecutiveFailures, received()], [1, 2, 2, [3, 2]])
  assert.ok(Math.abs(lastCheck - Date.now()) < 30_000 && latency > 0)
  assert.equal(client.getBestProvider().name, 'b')
  client.openCircuit()
  assert.equal(client.getBestProvider(), undefined)
})

test('checkHealth asks each provider once for one token, outside the monitor', async (t) => {
  const { client, a, b, c, received, seen } = await several(t, {}, [{}, {}, { model: undefined }])
  b.set({ outage: 503 })
  assert.deepEqual((await client.checkHealth()).map(({ health }) => health), ['healthy', 'degraded', 'healthy'])
  assert.deepEqual([received(), a.requests[0].body.max_tokens, c.requests[0].path], [[1, 1, 1], 1, '/v1/models'])
  assert.deepEqual([client.monitor.getReport().totalRequests, seen('success', 'failure')], [0, []])
})

test('a provider whose probes fail is tried last, until one passes; shutdown ends the probes', async (t) => {
  const { client, a, b } = await several(t, { healthCheck: { interval: 10, timeout: 10_000, failureThreshold: 2 } })
  a.set({ outage: 503 })
  await until(() => healthOf(client)[0] === 'unhealthy')
  assert.equal((await client.chatCompletion(request)).meta.attempts, 1)
  a.set({ outage: undefined })
  await until(() => healthOf(client)[0] !== 'unhealthy')
  assert.deepEqual(await inTurn(client, 1), ['a'])
  await client.shutdown()
  const before = b.stats.received
  await sleep(100)
  assert.ok(b.stats.received <= before + 1)
})

test('a probe that hangs fails at its timeout', async (t) => {
  const { client } = await single(t, { healthCheck: { interval: 10, timeout: 20 } }, { outage: HANG })
  await until(() => healthOf(client)[0] === 'unhealthy')
})

test('a probe closes a half-open circuit, so that no call has to try it', async (t) => {
  const circuitBreaker = { failureThreshold: 1, resetTimeout: 10 }
  const options = { healthCheck: { interval: 10 }, maxRetries: 0, circuitBreaker }
  const { client, seen } = await single(t, options, { reply: ({ body }) => (body.max_tokens ? 'ok' : 503) })
  await inTurn(client, 1)
  await until(() => seen('close').length === 1)
})

test('a slow call is hedged, at the next provider or the only one, and the loser is closed', async (t) => {
  for (const [entries, winner] of [[[{}, {}], 'b'], [[{}], 'a']]) {
    const { client, a } = await several(t, { hedge: { after: 200 } }, entries)
    a.script(HANG)
    const { meta } = await client.chatCompletion(request)
    assert.deepEqual([meta.provider, meta.attempts, meta.latency >= 200], [winner, 2, true])
    await a.until(({ aborted }) => aborted === 1)
    assert.equal(client.getStatus().providers[0].failures, winner === 'b' ? 1 : 0)
  }
})

test('a hedge that fails leaves the first attempt to answer', async (t) => {
  const { client, a, b } = await several(t, { hedge: { after: 1 } })
  const slow = held()
  a.set({ reply: slow.reply })
  b.set({ outage: 400 })
  const answer = client.chatCompletion(messages)
  await until(() => b.stats.failed === 1 && client.getStatus().providers[1].inFlight === 0)
  slow.release()
  assert.equal(await answer, 'held')
})

test('hedges stay within their budget', async (t) => {
  const { client, a, b } = await several(t, { hedge: { after: 1, budget: 0.1 }, circuitBreaker: false })
  a.set({ latency: 100 })
  await Promise.all(times(30, () => client.chatCompletion(messages)))
  assert.ok(b.stats.received >= 1 && b.stats.received <= 4, `${b.stats.received}`)
})

test('the delay is learned from answers', async (t) => {
  const { client, a } = await several(t, { hedge: { budget: 1 } })
  await inTurn(client, 20)
  a.script(HANG)
  assert.deepEqual(await inTurn(client, 1), ['b'])
})

test('once hedges open a hanging provider\'s circuit, its other calls are rescued outside the budget', async (t) => {
  const circuitBreaker = { failureThreshold: 1, resetTimeout: 60_000 }
  const { client, a } = await several(t, { hedge: { after: 20, budget: 0.01 }, circuitBreaker })
  a.set({ outage: HANG })
  assert.deepEqual(await Promise.all(times(10, () => client.chatCompletion(messages))), times(10, () => 'b'))
})

test('shutdown closes the connection of a probe', async (t) => {
  const { client, mock } = await single(t, { healthCheck: { timeout: 60_000 } }, { outage: { fault: 'hang' } })
  const asked = client.checkHealth().catch((error) => error.code)
  await mock.until(({ inFlight }) => inFlight === 2)
  await client.shutdown({ timeout: 0 })
  await mock.until(({ inFlight }) => inFlight === 0)
  assert.equal(await asked, 'ESHUTDOWN')
})
