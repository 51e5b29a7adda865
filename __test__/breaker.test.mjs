import assert from 'node:assert/strict'
import { once } from 'node:events'
import { test } from 'node:test'
import { HANG, failureOf, held, inTurn, messages, request, single, sleep, times, until } from './support/setup.mjs'

const CIRCUIT = ['open', 'halfOpen', 'close']
const withBreaker = (t, circuitBreaker, mockOptions, options) =>
  single(t, { maxRetries: 0, circuitBreaker, ...options }, mockOptions)
const stateOf = (client) => client.getStatus().state

/** A client whose circuit has opened at its first failure, and is now half-open. */
async function halfOpen(t, breaker, options) {
  const setup = await withBreaker(t, { failureThreshold: 1, resetTimeout: 20, ...breaker }, {}, options)
  setup.mock.script(402)
  await inTurn(setup.client, 1)
  await until(() => stateOf(setup.client) === 'halfOpen')
  return setup
}

test('the circuit opens at the call that crosses a threshold, and no sooner', async (t) => {
  const cases = [
    [{}, 'xxxxx'],
    [{}, 'xxxx.xx.xx'],
    [{ failureThreshold: 2 }, 'x..x..xx'],
    [{ volumeThreshold: 7 }, 'xxxxxxx'],
    [{ volumeThreshold: 4, errorThresholdPercentage: 50 }, '.x.xx'],
    [{ volumeThreshold: 4, errorThresholdPercentage: 20 }, '...x'],
  ]
  for (const [breaker, calls] of cases) {
    const { client, mock, details } = await withBreaker(t, { resetTimeout: 60_000, ...breaker })
    for (const call of calls) {
      assert.equal(stateOf(client), 'closed', calls)
      mock.script(call === 'x' ? 503 : 'ok')
      await inTurn(client, 1)
    }
    const error = await failureOf(client.chatCompletion(request))
    assert.deepEqual([error.code, error.attempts, mock.stats.received], ['EOPENBREAKER', 0, calls.length])
    assert.ok(error.retryAfter > 30_000 && error.retryAfter <= 60_000)
    assert.deepEqual([client.getStatus().isOpen, details('open')[0].error.statusCode], [true, 503])
  }
})

test('failures older than rollingCountTimeout are forgotten', async (t) => {
  const breaker = { volumeThreshold: 3, failureThreshold: 99, rollingCountTimeout: 50 }
  const { client } = await withBreaker(t, breaker, { outage: 503 })
  await inTurn(client, 2)
  await sleep(80)
  await inTurn(client, 2)
  assert.equal(stateOf(client), 'closed')
})

test('a call counts once, however many attempts it made, and not at all if a retry healed it', async (t) => {
  const { client, mock } = await single(t, { maxRetries: 2, circuitBreaker: { failureThreshold: 2 } })
  mock.script(503, 503, 'ok', 503, 503, 503)
  assert.deepEqual(await inTurn(client, 2), ['ok', 'EUPSTREAM'])
  assert.equal(stateOf(client), 'closed')
})

test("only the provider's faults count against the circuit", async (t) => {
  const cases = [[400, 'closed'], [401, 'closed'], [404, 'closed'], [402, 'open'], [429, 'open'], [500, 'open']]
  for (const [outage, state] of cases) {
    const { client } = await withBreaker(t, { failureThreshold: 1, resetTimeout: 60_000 }, { outage })
    await inTurn(client, 1)
    assert.deepEqual([outage, stateOf(client)], [outage, state])
  }
})

test('circuitBreaker: false never opens', async (t) => {
  const { client } = await withBreaker(t, false, { outage: 503 })
  assert.deepEqual(new Set(await inTurn(client, 30)), new Set(['EUPSTREAM']))
})

test('half-open admits one trial at a time, and successThreshold of them close it', async (t) => {
  const { client, mock, seen } = await halfOpen(t, { successThreshold: 2 })
  const trial = held()
  mock.set({ reply: trial.reply })
  const first = client.chatCompletion(messages)
  await assert.rejects(client.chatCompletion(messages), { code: 'EOPENBREAKER' })
  trial.release()
  await first
  assert.equal(stateOf(client), 'halfOpen')
  await client.chatCompletion(messages)
  assert.deepEqual(seen(...CIRCUIT), CIRCUIT)
})

test('a trial is one attempt, and its failure opens the circuit again', async (t) => {
  const { client, mock, seen } = await halfOpen(t, { resetTimeout: 300 }, { maxRetries: 5 })
  mock.script(503)
  await assert.rejects(client.chatCompletion(messages), { code: 'EUPSTREAM', attempts: 1 })
  assert.deepEqual(seen(...CIRCUIT).slice(0, 3), ['open', 'halfOpen', 'open'])
})

test('an aborted trial frees its place', async (t) => {
  const { client, mock } = await halfOpen(t)
  const stop = new AbortController()
  mock.script(HANG)
  const trial = failureOf(client.chatCompletion(request, { signal: stop.signal }))
  await mock.until(({ inFlight }) => inFlight === 1)
  stop.abort()
  await trial
  assert.deepEqual([await inTurn(client, 1), stateOf(client)], [['echo: hi'], 'closed'])
})

test('with no resetTimeout, the wait starts at a second and doubles', async (t) => {
  const { client } = await withBreaker(t, { failureThreshold: 1 }, { outage: 503 })
  const started = performance.now()
  await inTurn(client, 1)
  await once(client, 'halfOpen')
  assert.ok(performance.now() - started >= 999)
  await inTurn(client, 1)
  const { retryAfter } = await failureOf(client.chatCompletion(request))
  assert.ok(retryAfter > 1000 && retryAfter <= 2000)
})

test('a success from before the trip does not close a half-open circuit', async (t) => {
  const slow = held()
  const { client, mock } = await withBreaker(t, { failureThreshold: 1, resetTimeout: 10 }, { reply: slow.reply })
  const early = client.chatCompletion(messages)
  await mock.until(({ received }) => received === 1)
  mock.script(503)
  await inTurn(client, 1)
  await until(() => stateOf(client) === 'halfOpen')
  slow.release()
  assert.deepEqual([await early, stateOf(client)], ['held', 'halfOpen'])
})

test("a caller's mistake neither closes nor opens a half-open circuit", async (t) => {
  const { client, mock } = await halfOpen(t)
  mock.script(400)
  assert.deepEqual([await inTurn(client, 1), stateOf(client)], [['EBADREQUEST'], 'halfOpen'])
})

test('failures slower than the window still open it, but a lone one does not', async (t) => {
  for (const [calls, state] of [[20, 'open'], [1, 'closed']]) {
    const breaker = { volumeThreshold: 5, rollingCountTimeout: 20, resetTimeout: 60_000 }
    const { client } = await withBreaker(t, breaker, { outage: 503, refusalDelay: 100 })
    await Promise.all(times(calls, () => inTurn(client, 1)))
    assert.equal(stateOf(client), state)
  }
})

test("a timeout closes its own connection, and no other call's", async (t) => {
  const slow = held()
  const { client, mock } = await withBreaker(t, {}, { reply: slow.reply })
  const patient = client.chatCompletion(messages)
  await assert.rejects(client.chatCompletion(request, { timeout: 500 }), { code: 'ETIMEDOUT' })
  await mock.until(({ aborted }) => aborted === 1)
  slow.release()
  assert.equal(await patient, 'held')
})

test('a circuit opened by hand stays open until it is closed by hand', async (t) => {
  const { client, seen } = await withBreaker(t, { resetTimeout: 1 })
  const before = Date.now()
  client.openCircuit()
  await sleep(30)
  assert.deepEqual(await inTurn(client, 1), ['EOPENBREAKER'])
  assert.ok(client.getStatus().providers[0].since >= before - 5)
  client.closeCircuit('mock-model')
  assert.deepEqual([await inTurn(client, 1), seen(...CIRCUIT)], [['echo: hi'], ['open', 'close']])
  assert.throws(() => client.openCircuit('nobody'), { name: 'TypeError', message: /mock-model/ })
})

test("whenOpen: 'wait' holds calls until the circuit closes", async (t) => {
  const { client, mock } = await withBreaker(t, { failureThreshold: 1, resetTimeout: 50 }, {}, { whenOpen: 'wait' })
  mock.script(503)
  await inTurn(client, 1)
  assert.deepEqual(await Promise.all(times(10, () => client.chatCompletion(messages))), times(10, () => 'echo: hi'))
  client.openCircuit()
  const waiting = client.chatCompletion(messages)
  await until(() => client.getStatus().providers[0].queued === 1)
  client.closeCircuit()
  assert.equal(await waiting, 'echo: hi')
})

test("a call's own key that is spent or limited does not open the circuit for other keys", async (t) => {
  for (const [refusal, code] of [[402, 'EQUOTA'], [429, 'ERATELIMIT']]) {
    const { client, mock } = await withBreaker(t, { failureThreshold: 1 })
    const callAs = (tenant) => client.chatCompletion(messages, undefined, { headers: { authorization: tenant } })
    mock.script(refusal, 'answered', 503)
    await assert.rejects(callAs('Bearer spent'), { code })
    assert.equal(await callAs('Bearer other'), 'answered')
    await assert.rejects(callAs('Bearer other'), { code: 'EUPSTREAM' })
    assert.equal(stateOf(client), 'open')
  }
})
