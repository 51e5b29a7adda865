import assert from 'node:assert/strict'
import { getEventListeners } from 'node:events'
import { test } from 'node:test'
import { ProtectedClient } from 'llm-breakwater'
import { HANG, failureOf, messages, request, say, single, startMock, times, until, warnings } from './support/setup.mjs'

const nested = (depth) => JSON.parse('['.repeat(depth) + ']'.repeat(depth))

test('the short form gives the text, and adds nothing but the model', async (t) => {
  const { client, mock } = await single(t)
  assert.equal(await client.chatCompletion(messages), 'echo: hi')
  await client.chatCompletion(messages, 'other')
  const bodies = mock.requests.map(({ body }) => body)
  assert.deepEqual(bodies, [{ messages, model: 'mock-model' }, { messages, model: 'other' }])
})

test('the short form rejects an answer with no text; the full form returns it', async (t) => {
  const cases = [
    [{ toolCalls: [{ name: 'f', arguments: '{}' }] }, 'EUPSTREAM'],
    [{ content: '', finishReason: 'content_filter' }, 'EFILTERED'],
  ]
  for (const [reply, code] of cases) {
    const { client } = await single(t, {}, { reply })
    await assert.rejects(client.chatCompletion(messages), { code, attempts: 1 })
    assert.equal((await client.chatCompletion(request)).choices.length, 1)
  }
})

test('the full form passes unknown fields both ways, with a meta that JSON does not show', async (t) => {
  const { client, mock } = await single(t)
  const body = { choices: [{ message: { content: 'ok', extra: [1] } }], novel: { a: null } }
  mock.script(503, { body, headers: { 'x-request-id': 'req-1' } })
  const completion = await client.chatCompletion({ messages, novel: { b: 2 } }, { tag: 'order-7' })
  assert.deepEqual(JSON.parse(JSON.stringify(completion)), body)
  assert.deepEqual(mock.requests[1].body.novel, { b: 2 })
  const { latency, queued, usage, ...meta } = completion.meta
  assert.equal(usage.isEstimate, true)
  const names = { provider: 'mock-model', model: 'mock-model', requestId: 'req-1', tag: 'order-7' }
  assert.deepEqual(meta, { source: 'provider', attempts: 2, waitedFor: 'backoff', ...names })
  assert.ok(latency >= 1 && queued >= 0 && queued <= latency)
})

test('any text arrives as written, short or long, and half an emoji as U+FFFD', async (t) => {
  const { client, mock } = await single(t)
  for (const text of ['"\\\n\0\u2028', 'größe 你好 😀', 'cut \ud83d', '\ude00 cut', '\\ud83d']) {
    for (const content of [text, text.repeat(300)]) {
      const parts = [{ type: 'text', text: content }, { type: 'image_url', image_url: { url: `data:${content}` } }]
      const sent = Object.freeze([...say(content), ...say(parts)].map(Object.freeze))
      await client.chatCompletion(sent)
      const wellFormed = JSON.stringify(sent, (_, value) => value.toWellFormed?.() ?? value)
      assert.deepEqual(mock.requests.at(-1).body.messages, JSON.parse(wellFormed))
    }
  }
})

test('a request that is changed after the call is sent as it was', async (t) => {
  const { client } = await single(t)
  const history = say('first')
  const answer = client.chatCompletion(history)
  history[0].content = 'second'
  assert.equal(await answer, 'echo: first')
})

test('each of many calls at once gets its own answer', async (t) => {
  const { client } = await single(t, {}, { latency: [0, 20] })
  const answers = await Promise.all(times(200, (n) => client.chatCompletion(say(`${n}`))))
  assert.deepEqual(answers, times(200, (n) => `echo: ${n}`))
})

test('a request that cannot be sent rejects with EINVALID, says why, and gets no fallback', async (t) => {
  const { client, mock } = await single(t, { fallback: 'sorry' })
  const thread = times(3000, () => ({ role: 'user', content: 'x' }))
  for (const message of thread) message.thread = thread
  const cases = [
    [undefined, /request|messages/],
    ['hello', /request|messages/],
    [{}, /messages/],
    [[], /messages/],
    [{ messages: 'hello' }, /messages/],
    [{ messages, model: '' }, /model/],
    [{ messages, seed: 1n }, /bigint/],
    [thread, /circular/],
    [{ messages, deep: nested(100) }, /100/],
    [{ messages, deep: nested(3000) }, /nest/],
    [say('x'.repeat(64 * 2 ** 20)), /64 MiB/],
  ]
  for (const [wrong, message] of cases) await assert.rejects(client.chatCompletion(wrong), { code: 'EINVALID', message })
  await assert.rejects(client.chatCompletion(messages, { priority: 1 }), { code: 'EINVALID', message: /model/ })
  const modelless = new ProtectedClient({ baseURL: mock.baseURL })
  await assert.rejects(modelless.chatCompletion(messages), { code: 'EINVALID', message: /no model/ })
  assert.equal(mock.stats.received, 0)
})

test('a request with several photos, or nested to the limit, is sent', async (t) => {
  const { client, mock } = await single(t)
  const photo = { type: 'image_url', image_url: { url: `data:image/png;base64,${'A'.repeat(5e6)}` } }
  await client.chatCompletion({ messages: say([photo, photo, photo]), deep: nested(99) })
  assert.deepEqual(mock.requests[0].body.messages, say([photo, photo, photo]))
})

test('an abort rejects with its reason wherever the call is, and gets no fallback', async (t) => {
  const reason = new Error('the user left')
  const places = {
    'in flight': [{}, HANG, ({ mock }) => mock.stats.received === 1],
    'in a backoff': [{ baseDelay: 60_000 }, 503, ({ seen }) => seen('retry').length === 1],
    'in a pause': [{}, { status: 429, headers: { 'retry-after': '60' } }, ({ seen }) => seen('retry').length === 1],
  }
  for (const [place, [options, reply, isThere]] of Object.entries(places)) {
    const setup = await single(t, { fallback: 'sorry', ...options }, { reply })
    const stop = new AbortController()
    const failure = failureOf(setup.client.chatCompletion(request, { signal: stop.signal }))
    await until(() => isThere(setup))
    stop.abort(reason)
    assert.equal(await failure, reason, place)
    await until(() => setup.client.getStatus().providers.every(({ queued, inFlight }) => queued + inFlight === 0))
    await setup.mock.until(({ inFlight }) => inFlight === 0)
    assert.equal(await failureOf(setup.client.chatCompletion(request, { signal: stop.signal })), reason)
    assert.equal(setup.mock.stats.received, 1)
  }
})

test('10,000 calls share one signal with no warning, and leave no listener on it', async (t) => {
  const warned = warnings(t)
  const { client, mock } = await single(t, { limits: { maxConcurrent: 1 } })
  const stop = new AbortController()
  await client.chatCompletion(request, { signal: stop.signal })
  assert.equal(getEventListeners(stop.signal, 'abort').length, 0)
  mock.script(HANG)
  const failures = times(10_000, () => failureOf(client.chatCompletion(request, { signal: stop.signal })))
  await until(() => client.getStatus().providers[0].queued === 9999)
  stop.abort('enough')
  assert.deepEqual(new Set(await Promise.all(failures)), new Set(['enough']))
  assert.deepEqual([warned, getEventListeners(stop.signal, 'abort')], [[], []])
  assert.equal(await client.chatCompletion(messages), 'echo: hi')
})

test('embeddings are exactly what the provider sent, as floats or base64', async (t) => {
  const mock = await startMock(t)
  const client = new ProtectedClient({ ...mock.endpoint, baseDelay: 1 })
  for (const encoding_format of [undefined, 'float', 'base64']) {
    const asked = { model: 'embed', input: ['a', 'b'.repeat(500)], dimensions: 64, encoding_format }
    const direct = await fetch(`${mock.baseURL}/embeddings`, { method: 'POST', body: JSON.stringify(asked) })
    mock.script(503)
    const embeddings = await client.embeddings(asked)
    assert.deepEqual(embeddings, await direct.json())
    assert.deepEqual([embeddings.meta.attempts, embeddings.meta.model], [2, 'embed'])
  }
  await assert.rejects(client.embeddings({ model: 'embed' }), { code: 'EINVALID', message: /input/ })
})

test('arguments in the wrong place, and a stream that is no boolean, are refused with what to give', async (t) => {
  const { client, mock } = await single(t)
  const cases = [
    [['Hello'], /an object that has messages/],
    [[messages, { priority: 1 }], /chatCompletion\(messages, model, options\)/],
    [[{ messages, stream: 'true' }], /stream must be true or false/],
  ]
  for (const [given, message] of cases)
    await assert.rejects(client.chatCompletion(...given), { code: 'EINVALID', message })
  assert.throws(() => client.openCircuit(0), { name: 'TypeError', message: /not of type string/ })
  await assert.rejects(client.shutdown(5000), { name: 'TypeError', message: /\{ timeout \}/ })
  assert.equal(mock.stats.received, 0)
})
