import assert from 'node:assert/strict'
import { AsyncLocalStorage } from 'node:async_hooks'
import { test } from 'node:test'
import { RateLimitMonitor } from 'llm-breakwater'
import { HANG, inTurn, messages, request, several, single, times, warnings } from './support/setup.mjs'

const OF_A_CALL = ['retry', 'rateLimit', 'open', 'timeout', 'failure', 'reject', 'fallback', 'success']

test("a call's events come in order, before it settles", async (t) => {
  const cases = [
    [{}, ['ok'], 'success'],
    [{}, [503, 429, 'ok'], 'retry rateLimit retry success'],
    [{}, [400], 'failure'],
    [{ deadline: 20 }, [HANG], 'timeout failure'],
    [{ maxRetries: 0, fallback: 'sorry', circuitBreaker: { failureThreshold: 1 } }, [503], 'open failure fallback'],
  ]
  for (const [options, replies, expected] of cases) {
    const { client, mock, seen } = await single(t, options)
    mock.script(...replies)
    await inTurn(client, 1)
    assert.equal(seen(...OF_A_CALL).join(' '), expected)
  }
})

test('events carry their details and the tag', async (t) => {
  const { client, mock, details } = await single(t)
  mock.script({ status: 429, headers: { 'retry-after-ms': '5' } })
  let success
  client.once('success', (...args) => (success = args))
  const completion = await client.chatCompletion(request, { tag: 'order-7' })
  assert.deepEqual(details('rateLimit'), [{ provider: 'mock-model', retryAfter: 5, tag: 'order-7' }])
  const [{ error, delay, ...retry }] = details('retry')
  assert.deepEqual(retry, { provider: 'mock-model', attempt: 1, tag: 'order-7' })
  assert.deepEqual([error.code, error.tag, delay <= 5], ['ERATELIMIT', 'order-7', true])
  assert.deepEqual(success, [completion, completion.meta.latency])
  assert.equal(client.listenerCount('success'), 1)
})

test("listeners and callbacks run in their caller's async context", async (t) => {
  const storage = new AsyncLocalStorage()
  const contexts = []
  const note = (tag) => contexts.push([tag, storage.getStore()])
  const fallback = (error) => `${note(error.tag)}`
  const { client, a, b } = await several(t, { maxRetries: 1, circuitBreaker: false, fallback })
  for (const mock of [a, b]) mock.set({ outage: 503 })
  for (const name of ['failover', 'retry', 'failure']) client.on(name, ({ tag }) => note(tag))
  await Promise.all(times(5, (n) => storage.run(`${n}`, () => client.chatCompletion(request, { tag: `${n}` }))))
  assert.equal(contexts.length, 20)
  for (const [tag, store] of contexts) assert.equal(store, tag)
})

test('a listener that throws or rejects disturbs neither the call nor the next listener', async (t) => {
  const warned = warnings(t)
  const { client, mock, seen } = await single(t)
  for (const name of ['retry', 'success']) {
    client.prependListener(name, () => assert.fail('thrown'))
    client.prependListener(name, async () => assert.fail('rejected'))
  }
  mock.script(503)
  assert.equal(await client.chatCompletion(messages), 'echo: hi')
  assert.deepEqual(seen('retry', 'success'), ['retry', 'success'])
  assert.equal(warned.filter(({ message }) => /listener threw: (thrown|rejected)/.test(message)).length, 4)
})

test('a listener may call the client', async (t) => {
  const { client, mock, seen } = await single(t, { baseDelay: 60_000, maxDelay: 60_000 })
  client.on('retry', () => client.openCircuit())
  mock.script(503)
  assert.deepEqual(await inTurn(client, 2), ['EUPSTREAM', 'EOPENBREAKER'])
  assert.deepEqual(seen(...OF_A_CALL), ['retry', 'open', 'failure', 'reject'])
})

test('the status and the monitor count each call once, and every 429', async (t) => {
  const { client, mock } = await single(t, { fallback: 'sorry' })
  mock.script(429, { content: 'ok', usage: { inputTokens: 3, outputTokens: 4 } }, 400, HANG)
  await inTurn(client, 2)
  assert.deepEqual(client.getStatus().providers[0].usage, { inputTokens: 3, outputTokens: 4 })
  await client.chatCompletion(request, { deadline: 20 })
  client.openCircuit()
  await inTurn(client, 1)
  const { stats } = client.getStatus()
  const calls = { fires: 4, successes: 1, failures: 2, rejects: 1, timeouts: 1 }
  assert.deepEqual(stats, { ...calls, fallbacks: 2, cacheHits: 0, failovers: 0 })
  const report = client.monitor.getReport()
  const counts = { totalRequests: 4, successfulRequests: 1, failedRequests: 3, rateLimitErrors: 1 }
  assert.deepEqual(report, { ...report, ...counts, circuitBreakerOpens: 1, successRate: '25.00%' })
  assert.ok(Math.abs(report.lastRateLimitTime.getTime() - Date.now()) < 30_000)
  assert.match(report.lastRateLimitAgo, /^\d+s$/)
})

test('a monitor with no data reports zeros', () => {
  const monitor = new RateLimitMonitor()
  const counts = { totalRequests: 0, successfulRequests: 0, failedRequests: 0, rateLimitErrors: 0 }
  const latencies = { averageLatency: 0, p95Latency: 0, p99Latency: 0 }
  const rest = { circuitBreakerOpens: 0, successRate: '0%', lastRateLimitTime: null, lastRateLimitAgo: 'N/A' }
  assert.deepEqual(monitor.getReport(), { ...counts, ...latencies, ...rest })
  assert.deepEqual([monitor.calculatePercentile(50), monitor.shouldAlert()], [0, false])
})

test('a monitor gives nearest-rank percentiles, and refuses nonsense', () => {
  const monitor = new RateLimitMonitor()
  times(100, (n) => monitor.recordRequest(n + 1, true))
  monitor.recordCircuitBreakerOpen()
  assert.deepEqual([0, 50, 95, 100].map((rank) => monitor.calculatePercentile(rank)), [1, 50, 95, 100])
  const { averageLatency, p99Latency, circuitBreakerOpens } = monitor.getReport()
  assert.deepEqual([Math.floor(averageLatency / 10), p99Latency, circuitBreakerOpens], [5, 99, 1])
  for (const duration of [Number.NaN, -1, '5']) assert.throws(() => monitor.recordRequest(duration, true), TypeError)
  assert.throws(() => monitor.calculatePercentile(101), TypeError)
})

test('a monitor alerts over 5% of failures, or over 10 rate limits', () => {
  const cases = [[95, 5, 500, false], [94, 6, 500, true], [990, 10, 429, false], [989, 11, 429, true]]
  for (const [successes, failures, status, alerts] of cases) {
    const monitor = new RateLimitMonitor()
    times(successes, () => monitor.recordRequest(1, true))
    times(failures, () => monitor.recordRequest(1, false, status))
    assert.equal(monitor.shouldAlert(), alerts)
  }
})

test('a call that is aborted emits nothing, and one that a shutdown ends emits reject alone', async (t) => {
  const { client, mock, seen } = await single(t, { fallback: 'sorry' }, { reply: HANG })
  const stop = new AbortController()
  const calls = [{ signal: stop.signal }, {}].map((options) => client.chatCompletion(request, options))
  await mock.until(({ inFlight }) => inFlight === 2)
  stop.abort()
  await assert.rejects(calls[0], { name: 'AbortError' })
  assert.deepEqual(seen(...OF_A_CALL), [])
  await Promise.all([assert.rejects(calls[1], { code: 'ESHUTDOWN' }), client.shutdown({ timeout: 0 })])
  assert.deepEqual(seen(...OF_A_CALL), ['reject'])
})
