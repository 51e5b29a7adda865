import assert from 'node:assert/strict'
import { test } from 'node:test'
import { RetryExhaustedError } from 'llm-breakwater'
import { HANG, failureOf, messages, request, single, times, until } from './support/setup.mjs'

const limited = (headers) => ({ status: 429, headers })

test('transient faults are retried', async (t) => {
  const statuses = [408, 429, 500, 502, 503, 504, 529]
  const faults = [
    ...statuses,
    ...['reset', 'cut', 'end', 'error'].map((fault) => ({ fault })),
    ...['', '<html>Bad gateway</html>', '{}', 'null', '{"choices":[]}'].map((body) => ({ body })),
    { status: 502, body: '<html>Bad gateway</html>' },
    { body: 'not gzip', headers: { 'content-encoding': 'gzip' } },
  ]
  for (const fault of faults) {
    const { client, mock } = await single(t)
    mock.script(fault)
    const { meta } = await client.chatCompletion(request)
    assert.deepEqual([fault, meta.attempts, mock.stats.received], [fault, 2, 2])
  }
})

test('the delay doubles up to maxDelay, and is waited', async (t) => {
  const { client, mock, details } = await single(t, { baseDelay: 10, maxDelay: 50, jitterFactor: 0 }, { outage: 503 })
  const error = await failureOf(client.chatCompletion(request))
  assert.ok(error instanceof RetryExhaustedError)
  assert.deepEqual([error.code, error.statusCode, error.attempts], ['EUPSTREAM', 503, 6])
  const retries = details('retry')
  assert.deepEqual(retries.map(({ attempt, delay }) => [attempt, delay]), [[1, 10], [2, 20], [3, 40], [4, 50], [5, 50]])
  retries.forEach(({ delay }, n) => assert.ok(mock.requests[n + 1].at - mock.requests[n].at >= delay - 1))
})

test('the same seed gives the same jitter, and no seed gives different jitter', async (t) => {
  const delays = async (seed) => {
    const { client, details } = await single(t, { seed, baseDelay: 4, maxDelay: 4, jitterFactor: 1 }, { outage: 503 })
    await failureOf(client.chatCompletion(request))
    return details('retry').map(({ delay }) => delay)
  }
  const [first, same, other, ...unseeded] = await Promise.all([7, 7n, 8, undefined, undefined].map(delays))
  assert.deepEqual(first, same)
  assert.notDeepEqual(first, other)
  assert.notDeepEqual(...unseeded)
  assert.ok(first.every((delay) => delay >= 4 && delay <= 8))
})

test('retryOn replaces the statuses that are retried, but not network errors', async (t) => {
  for (const [fault, attempts] of [[409, 2], [503, 1], [429, 1], [{ fault: 'cut' }, 2]]) {
    const { client } = await single(t, { retryOn: [409], maxRetries: 1 }, { outage: fault })
    await assert.rejects(client.chatCompletion(request), { attempts })
  }
})

test('Retry-After is waited in each of its forms', async (t) => {
  const date = new Date(Date.now() + 1500).toUTCString()
  const forms = [
    [limited({ 'retry-after-ms': '150', 'retry-after': '60' }), 150],
    [limited({ 'retry-after': '1' }), 1000],
    [limited({ 'retry-after': '0.2' }), 200],
    [limited({ 'retry-after': date }), () => Date.now() >= Date.parse(date) - 5],
    [{ status: 503, headers: { 'retry-after-ms': '150' } }, 150],
    [{ status: 429, error: { message: 'Please try again in 150ms.' } }, 150],
  ]
  const waitsFor = async ([reply, least]) => {
    const { client, mock } = await single(t, { deadline: 30_000 })
    mock.script(reply)
    await client.chatCompletion(request)
    const waited = mock.requests[1].at - mock.requests[0].at
    assert.ok(typeof least === 'function' ? least() : waited >= least - 1, JSON.stringify(reply))
  }
  await Promise.all(forms.map(waitsFor))
})

test('a Retry-After that is past or makes no sense is ignored', async (t) => {
  for (const value of ['-1', 'soon', '', 'NaN', new Date(0).toUTCString()]) {
    const { client, mock } = await single(t)
    mock.script(limited({ 'retry-after': value }))
    assert.equal(await client.chatCompletion(messages), 'echo: hi')
  }
})

test('a Retry-After past the deadline fails the call now, and later calls unsent', async (t) => {
  for (const value of ['3600', String(Math.round(Date.now() / 1000) + 3600), new Date(Date.now() + 3_600_000).toUTCString()]) {
    const { client, mock } = await single(t)
    mock.script(limited({ 'retry-after': value }))
    for (const attempts of [1, 0]) {
      const error = await failureOf(client.chatCompletion(request))
      assert.deepEqual([error.code, error.attempts], ['ERATELIMIT', attempts])
      assert.ok(error.retryAfter > 3_000_000 && error.retryAfter < 90_000_000, `${value}: ${error.retryAfter}`)
    }
  }
})

test('a 429 uses no retry while the key is being served, unless maxRetries is given', async (t) => {
  const refusals = times(8, () => limited({ 'retry-after-ms': '1' }))
  for (const [options, isServed, outcome] of [[{}, true, 9], [{}, false, -6], [{ maxRetries: 2 }, true, -3]]) {
    const { client, mock } = await single(t, { maxDelay: 5, ...options })
    if (isServed) await client.chatCompletion(request)
    mock.script(...refusals)
    const attempts = await client.chatCompletion(request).then(({ meta }) => meta.attempts, (error) => -error.attempts)
    assert.equal(attempts, outcome)
  }
})

test('a timed-out attempt is closed, and repeated only once', async (t) => {
  for (const fault of ['hang', 'stall']) {
    const { client, mock } = await single(t, { timeout: 600_000 }, { outage: { fault } })
    await assert.rejects(client.chatCompletion(request, { timeout: 150 }), { code: 'ETIMEDOUT', attempts: 2 })
    await mock.until(({ received, aborted }) => aborted === received && received > 0)
  }
})

test('the deadline ends a call in flight or in a backoff', async (t) => {
  for (const [options, outage] of [[{ deadline: 100 }, HANG], [{ circuitBreaker: { timeout: 100 } }, HANG]]) {
    const { client } = await single(t, options, { outage })
    const started = performance.now()
    await assert.rejects(client.chatCompletion(request), { code: 'ETIMEDOUT' })
    assert.ok(performance.now() - started >= 99)
  }
  const { client } = await single(t, { baseDelay: 60_000 }, { outage: 503 })
  await assert.rejects(client.chatCompletion(request, { deadline: 500 }), { code: 'ETIMEDOUT', message: /503/ })
})

test('the retry budget keeps an outage from being amplified, and loses no call once it is over', async (t) => {
  const { client, mock } = await single(t, { circuitBreaker: false, maxRetries: 1000, maxDelay: 1 }, { outage: 503 })
  const started = performance.now()
  const answers = Promise.all(times(30, () => client.chatCompletion(messages)))
  await until(() => mock.stats.received >= 45)
  const seconds = (performance.now() - started) / 1000
  assert.ok(mock.stats.received <= 30 + 10 + 11 * seconds + 1, `${mock.stats.received} in ${seconds} s`)
  mock.set({ outage: undefined })
  assert.deepEqual(new Set(await answers), new Set(['echo: hi']))
})
