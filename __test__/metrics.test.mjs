import assert from 'node:assert/strict'
import { test } from 'node:test'
import { RateLimitMonitor } from 'llm-breakwater'
import { Counter, Registry } from 'prom-client'
import { ASK, seriesOf, startClient } from './support/metrics.mjs'

const BOTH = { main: {}, backup: {} }

/** The series that are not zero and whose names match. */
function scrape({ monitor }, pattern) {
  return Object.fromEntries(Object.entries(seriesOf(monitor.toPrometheus())).filter(([name]) => pattern.test(name)))
}

test('a healed 429 and a retry are attempts of one successful call', async (t) => {
  const { client, main } = await startClient(t)
  main.script(429, 503, { fault: 'cut' })
  await client.chatCompletion(ASK)
  assert.deepEqual(scrape(client, /^(?!tokens|wait).*_total/), {
    'calls_total{provider=main,outcome=success}': 1,
    'rate_limits_total{provider=main}': 1,
    'attempts_total{provider=main,result=success}': 1,
    'attempts_total{provider=main,result=rate_limited}': 1,
    'attempts_total{provider=main,result=server_error}': 1,
    'attempts_total{provider=main,result=network_error}': 1,
    'retries_total{provider=main}': 3,
  })
})

test('a failover counts against the provider that was left, and the backup gets the call and its cost', async (t) => {
  const { client, main, backup } = await startClient(t, {}, { main: {}, backup: { price: { input: 2, output: 10 } } })
  main.script(401)
  backup.script({ content: 'Hi', usage: { inputTokens: 500_000, outputTokens: 50_000 } })
  await client.chatCompletion(ASK)
  assert.deepEqual(scrape(client, /_total/), {
    'calls_total{provider=backup,outcome=success}': 1,
    'attempts_total{provider=main,result=denied}': 1,
    'attempts_total{provider=backup,result=success}': 1,
    'failovers_total{provider=main}': 1,
    'tokens_total{provider=backup,direction=input}': 500_000,
    'tokens_total{provider=backup,direction=output}': 50_000,
    'cost_total{provider=backup}': 1.5,
  })
})

test('cached tokens are counted as a part of the input', async (t) => {
  const { client, main } = await startClient(t)
  main.set({ reply: { usage: { inputTokens: 1000, cachedInputTokens: 900, outputTokens: 1 } } })
  for (const _ of [1, 2]) await client.chatCompletion(ASK)
  assert.deepEqual(client.getStatus().providers[0].usage, { inputTokens: 2000, cachedInputTokens: 1800, outputTokens: 2 })
  assert.deepEqual(scrape(client, /cached_input/), { 'cached_input_tokens_total{provider=main}': 1800 })
})

test('each way for a call to end has its outcome', async (t) => {
  const { client, main } = await startClient(t, { fallback: 'Away', circuitBreaker: { cacheCapacity: 1 } })
  const other = { messages: [{ role: 'user', content: 'Other' }] }
  await client.chatCompletion(ASK)
  main.script(400, { fault: 'hang' })
  await assert.rejects(client.chatCompletion(other), { code: 'EBADREQUEST' })
  const controller = new AbortController()
  const hanging = client.chatCompletion(other, { signal: controller.signal })
  await main.until(({ received }) => received === 3)
  assert.deepEqual(scrape(client, /in_flight/), { 'attempts_in_flight{provider=main}': 1 })
  controller.abort()
  await assert.rejects(hanging)
  await main.until(({ aborted }) => aborted === 1)
  client.openCircuit()
  await client.chatCompletion(ASK)
  await client.chatCompletion(other)
  await assert.rejects(client.chatCompletion(other, { fallback: false }), { code: 'EOPENBREAKER' })
  await assert.rejects(client.chatCompletion({}), { code: 'EINVALID' })

  const outcomes = ['success', 'cache', 'fallback', 'failure', 'rejected', 'aborted']
  assert.deepEqual(scrape(client, /^calls_total|^circuit|^provider|cancelled|in_flight/), {
    ...Object.fromEntries(outcomes.map((outcome) => [`calls_total{provider=main,outcome=${outcome}}`, 1])),
    'calls_total{outcome=failure}': 1,
    'attempts_total{provider=main,result=cancelled}': 1,
    'circuit_opens_total{provider=main}': 1,
    'circuit_state{provider=main,state=open}': 1,
    'provider_health{provider=main,health=unhealthy}': 1,
  })
  assert.equal(client.monitor.getReport().circuitBreakerOpens, 1)
})

test('a hedge is counted, and the attempt that it outran is cancelled', async (t) => {
  const { client, main } = await startClient(t, { hedge: { after: 20, budget: 1 } }, BOTH)
  main.script({ fault: 'hang' })
  await client.chatCompletion(ASK)
  assert.deepEqual(scrape(client, /^(attempts|hedges|retries)_total/), {
    'attempts_total{provider=main,result=cancelled}': 1,
    'attempts_total{provider=backup,result=success}': 1,
    'hedges_total{provider=backup}': 1,
  })
})

test('a stream has a time to its first chunk, and one that is cut is a failure', async (t) => {
  const { client, main } = await startClient(t)
  main.script({ content: 'One two three', chunkDelay: 30 }, { content: 'One two three', fault: 'end', after: 2 })
  const read = async () => (await client.chatCompletion({ ...ASK, stream: true })).finalCompletion()
  await read()
  const sums = scrape(client, /_sum/)
  assert(sums['time_to_first_chunk_seconds_sum{provider=main}'] < sums['call_duration_seconds_sum{provider=main}'])
  await assert.rejects(read(), { code: 'ESTREAM' })
  assert.deepEqual(scrape(client, /^(calls|attempts)_total|chunk_seconds_count/), {
    'calls_total{provider=main,outcome=success}': 1,
    'calls_total{provider=main,outcome=failure}': 1,
    'attempts_total{provider=main,result=success}': 1,
    'attempts_total{provider=main,result=server_error}': 1,
    'time_to_first_chunk_seconds_count{provider=main}': 2,
  })
})

test('the queue shows its depth, its waits and its limits, in seconds', async (t) => {
  const { client, main } = await startClient(t, {}, { main: { limits: { rpm: 6000, tpm: 600_000, maxConcurrent: 1 } } })
  const { promise, resolve } = withResolvers()
  main.set({ reply: () => promise })
  const calls = Promise.all([1, 2, 3].map(() => client.chatCompletion(ASK)))
  await main.until(({ received }) => received === 1 && client.getStatus().providers[0].queued === 2)
  assert.deepEqual(scrape(client, /^queued|^limit/), {
    'queued_calls{provider=main}': 2,
    'limit_requests_per_second{provider=main}': 100,
    'limit_tokens_per_second{provider=main}': 10_000,
    'limit_concurrent_requests{provider=main}': 1,
  })
  resolve('Hi')
  const waited = (await calls).reduce((sum, { meta }) => sum + meta.queued / 1000, 0)
  const series = scrape(client, /^queue_wait/)
  assert.equal(series['queue_wait_seconds_count{provider=main}'], 3)
  assert(waited > 0 && Math.abs(series['queue_wait_seconds_sum{provider=main}'] - waited) < 1e-5)
})

function withResolvers() {
  let resolve
  return { promise: new Promise((given) => (resolve = given)), resolve }
}

test('every series is there at zero from the start, and no model or tag adds one', async (t) => {
  const { client } = await startClient(t, {}, { main: { model: undefined } })
  const names = () => client.monitor.toPrometheus().replace(/ \S+$/gm, '')
  const before = names()
  await Promise.all(Array.from({ length: 100 }, (_, n) => client.chatCompletion({ ...ASK, model: `m${n}` }, { tag: `t${n}` })))
  assert.equal(names(), before)
})

test('a monitor of its own has cumulative buckets whose bounds are inclusive', () => {
  const monitor = new RateLimitMonitor()
  monitor.recordRequest(250, true)
  monitor.recordRequest(251, false, 429)
  monitor.recordRequest(700_000, true)
  monitor.recordCircuitBreakerOpen()
  assert.deepEqual(scrape({ monitor }, /_total|_count|le=(0\.1|0\.25|0\.5|600|\+Inf)}/), {
    'calls_total{outcome=success}': 2,
    'calls_total{outcome=failure}': 1,
    'call_duration_seconds_bucket{le=0.25}': 1,
    'call_duration_seconds_bucket{le=0.5}': 2,
    'call_duration_seconds_bucket{le=600}': 2,
    'call_duration_seconds_bucket{le=+Inf}': 3,
    call_duration_seconds_count: 3,
    rate_limits_total: 1,
    circuit_opens_total: 1,
  })
})

test('any text is safe as a label, and a label that would spoil the scrape is refused', () => {
  const monitor = new RateLimitMonitor()
  const text = monitor.toPrometheus({ labels: { shop: 'a"b\\c\n# HELP é\ud800', id: 7, none: '' } })
  assert(text.includes('llm_breakwater_rate_limits_total{id="7",shop="a\\"b\\\\c\\n# HELP é\ufffd"} 0\n'))
  for (const name of ['', '1st', 'a-b', '__name__', 'é', 'provider', 'le']) {
    assert.throws(() => monitor.toPrometheus({ labels: { [name]: 'x' } }), { name: 'TypeError', message: /label name/ })
  }
  assert.throws(() => monitor.toPrometheus({ labels: { shop: undefined } }), /labels\.shop must be a string/)
  for (const options of [{ shop: 'a' }, { lables: {} }, 'shop', { labels: ['a'] }]) {
    assert.throws(() => monitor.toPrometheus(options), { name: 'TypeError', message: /takes { labels/ })
  }
})

test('several clients and prom-client share a scrape that describes each metric once', async (t) => {
  const [a, b] = [await startClient(t), await startClient(t, {}, BOTH)]
  await b.client.chatCompletion(ASK)
  const monitors = Object.entries({ a, b }).map(([shop, { client }]) => ({ monitor: client.monitor, labels: { shop } }))
  const text = RateLimitMonitor.toPrometheus(monitors)
  assert.equal(seriesOf(text)['calls_total{shop=b,provider=main,outcome=success}'], 1)
  assert.equal(seriesOf(text)['circuit_state{shop=a,provider=main,state=closed}'], 1)

  const registry = new Registry()
  new Counter({ name: 'orders_total', help: 'Orders.', registers: [registry] }).inc()
  const described = ((await registry.metrics()) + text).match(/^# (HELP|TYPE) \w+/gm)
  assert.equal(new Set(described).size, described.length)
  assert.equal(described.length, text.match(/^#/gm).length + 2)

  const same = [{ monitor: a.client.monitor }, { monitor: b.client.monitor, labels: { shop: '' } }]
  assert.throws(() => RateLimitMonitor.toPrometheus(same), /give each its own/)
  for (const wrong of [undefined, [a.client], {}]) assert.throws(() => RateLimitMonitor.toPrometheus(wrong), /takes \[/)
  assert.equal(RateLimitMonitor.toPrometheus([]), '')
})
