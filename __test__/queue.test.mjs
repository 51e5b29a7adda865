import assert from 'node:assert/strict'
import { once } from 'node:events'
import { test } from 'node:test'
import { Worker } from 'node:worker_threads'
import { ProtectedClient } from 'llm-breakwater'
import { scriptOf } from './support/child.mjs'
import { HANG, failureOf, held, messages, request, say, single, startMock, statusOf, times, until } from './support/setup.mjs'

const ONE_AT_A_TIME = { limits: { maxConcurrent: 1 } }

/** A client whose one slot is taken until `release()`. */
async function blocked(t, options) {
  const { reply, release } = held()
  const setup = await single(t, { ...ONE_AT_A_TIME, ...options }, { reply })
  const first = setup.client.chatCompletion(messages)
  await setup.mock.until(({ inFlight }) => inFlight === 1)
  return { ...setup, release: () => Promise.all([first, release()]) }
}

test('calls go by priority, then arrival, across clients', async (t) => {
  const { client, mock, release } = await blocked(t)
  const other = new ProtectedClient(mock.endpoint)
  const calls = [[client, 'e', 9], [other, 'c'], [client, 'd', 5], [other, 'a', 1], [client, 'b', 1]]
  const answers = calls.map(([from, text, priority]) => from.chatCompletion({ messages: say(text) }, { priority }))
  await until(() => statusOf(client).queued === 5)
  assert.equal(statusOf(client).inFlight, 1)
  await release()
  assert.ok((await Promise.all(answers)).every(({ meta }) => meta.queued > 0))
  assert.equal(mock.requests.slice(1).map(({ prompt }) => prompt).join(''), 'abcde')
})

test('another key or model has a lane of its own', async (t) => {
  const { client, mock, release } = await blocked(t)
  mock.script('model', 'key')
  assert.equal(await client.chatCompletion(messages, 'other'), 'model')
  const tenant = new ProtectedClient({ ...mock.endpoint, ...ONE_AT_A_TIME, apiKey: `${mock.apiKey}-2` })
  assert.equal(await tenant.chatCompletion(messages), 'key')
  await release()
})

test("the strictest ceiling holds for all of a key's clients, until its client is shut down", async (t) => {
  const mock = await startMock(t, { latency: 10 })
  const [strict, loose] = [2, 8].map((most) => new ProtectedClient({ ...mock.endpoint, limits: { maxConcurrent: most } }))
  await Promise.all(times(12, () => loose.chatCompletion(messages)))
  assert.ok(mock.stats.maxInFlight <= 2)
  assert.deepEqual(statusOf(loose).limits, { maxConcurrent: 2 })
  await strict.shutdown()
  assert.deepEqual(statusOf(loose).limits, { maxConcurrent: 8 })
})

test('a ceiling holds across worker threads', async (t) => {
  const { client, mock, release } = await blocked(t)
  const call = (endpoint) => new ProtectedClient(endpoint).chatCompletion(messages)
  const report = `require('node:worker_threads').parentPort.postMessage(result)`
  const answer = once(new Worker(scriptOf(call, mock.endpoint, report), { eval: true }), 'message')
  await until(() => statusOf(client).queued === 1)
  assert.equal(mock.stats.received, 1)
  await release()
  assert.deepEqual(await answer, ['held'])
})

test('rpm and minRequestInterval space calls out', async (t) => {
  for (const options of [{ limits: { rpm: 1500 } }, { queue: { minRequestInterval: 30, jitter: [10, 20] } }]) {
    const { client } = await single(t, options)
    const started = performance.now()
    await Promise.all(times(6, () => client.chatCompletion(messages)))
    assert.ok(performance.now() - started >= 5 * 40 * 0.9, JSON.stringify(options))
  }
})

test('a call that a ceiling would hold past its deadline, or that can never fit, fails at once', async (t) => {
  const { client, mock } = await single(t, { limits: { rpm: 1, tpm: 1000 } })
  await client.chatCompletion(request)
  await assert.rejects(client.chatCompletion(request, { deadline: 40_000 }), { code: 'ERATELIMIT', attempts: 0 })
  await assert.rejects(client.chatCompletion(say('word '.repeat(10_000))), { code: 'EBADREQUEST', message: /tokens/ })
  assert.equal(mock.stats.received, 1)
})

test('a full queue turns new calls away, and an abort or a deadline makes room', async (t) => {
  const large = { messages: say('x'.repeat(1000)) }
  for (const queue of [{ maxSize: 2 }, { maxBytes: 2500 }]) {
    const { client, seen, release } = await blocked(t, { queue })
    await assert.rejects(client.chatCompletion(large, { deadline: 20 }), { code: 'ETIMEDOUT', attempts: 0 })
    const stop = new AbortController()
    const [kept, left] = [client.chatCompletion(large), failureOf(client.chatCompletion(large, { signal: stop.signal }))]
    await assert.rejects(client.chatCompletion(large), { code: 'EQUEUEFULL' })
    stop.abort()
    await left
    await until(() => statusOf(client).queued === 1)
    await Promise.all([client.chatCompletion(large), kept, release()])
    assert.deepEqual(seen('reject'), ['reject'])
  }
})

test("one client's 429 pauses every client of the key", async (t) => {
  const { client, mock, seen } = await single(t)
  mock.script({ status: 429, headers: { 'retry-after-ms': '300' } })
  const refused = client.chatCompletion(messages)
  await until(() => seen('rateLimit').length === 1)
  await Promise.all([refused, new ProtectedClient(mock.endpoint).chatCompletion(messages)])
  for (const { at } of mock.requests.slice(1)) assert.ok(at - mock.requests[0].at >= 299)
})

test('advertised limits show in the status, also of a later client', async (t) => {
  const { client, mock } = await single(t, {}, { limits: { rpm: 6000, tpm: 90_000 } })
  assert.deepEqual(statusOf(client).limits, {})
  await client.chatCompletion(request)
  for (const each of [client, new ProtectedClient(mock.endpoint)])
    assert.deepEqual(statusOf(each).limits, { rpm: 6000, tpm: 90_000 })
})

test('a burst over an unannounced limit loses no call', async (t) => {
  for (const limits of [{ rpm: 12_000, burst: 10, headers: false }, { maxConcurrent: 8 }]) {
    const { client, mock } = await single(t, { baseDelay: undefined }, { limits, latency: 20 })
    await Promise.all(times(150, () => client.chatCompletion(messages)))
    assert.deepEqual([mock.stats.served, client.monitor.getReport().rateLimitErrors], [150, mock.stats.rateLimited])
  }
})

test('shutdown refuses new calls and lets accepted ones finish', async (t) => {
  const { client, release } = await blocked(t, { fallback: 'sorry' })
  const order = []
  void client.chatCompletion(messages).then((answer) => order.push(answer))
  const closed = [client.shutdown(), client.shutdown()].map((done) => done.then(() => order.push('closed')))
  await assert.rejects(client.chatCompletion(messages), { code: 'ESHUTDOWN' })
  await Promise.all([release(), ...closed])
  assert.deepEqual(order, ['held', 'closed', 'closed'])
})

test("after its timeout, shutdown rejects its own client's calls and closes their connections", async (t) => {
  const { client, mock } = await single(t, ONE_AT_A_TIME)
  mock.script(HANG)
  const failures = times(3, () => failureOf(client.chatCompletion(request)))
  const others = new ProtectedClient(mock.endpoint).chatCompletion(messages)
  await mock.until(({ inFlight }) => inFlight === 1)
  await client.shutdown({ timeout: 10 })
  assert.deepEqual((await Promise.all(failures)).map(({ code }) => code), times(3, () => 'ESHUTDOWN'))
  assert.equal(await others, 'echo: hi')
  await mock.until(({ aborted }) => aborted >= 1)
})
