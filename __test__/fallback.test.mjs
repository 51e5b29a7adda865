import assert from 'node:assert/strict'
import { once } from 'node:events'
import { test } from 'node:test'
import { failureOf, held, inTurn, messages, request, say, single, sleep } from './support/setup.mjs'

const down = (t, options, outage = 503) => single(t, { maxRetries: 0, ...options }, { outage })
const cached = (t, options) =>
  single(t, { maxRetries: 0, circuitBreaker: { cacheCapacity: 2, volumeThreshold: 99 }, ...options })

test('a fallback in any of its forms answers both forms of call', async (t) => {
  const forms = [
    { fallback: 'sorry' },
    { fallback: () => 'sorry' },
    { fallback: async () => ({ content: 'sorry' }) },
    { circuitBreaker: { fallback: 'sorry' } },
  ]
  for (const options of forms) {
    const { client } = await down(t, options)
    assert.equal(await client.chatCompletion(messages), 'sorry')
    const { choices, meta } = await client.chatCompletion(request)
    assert.deepEqual([choices[0].message.content, meta.source, meta.attempts], ['sorry', 'fallback', 1])
    assert.equal(client.getStatus().stats.fallbacks, 2)
  }
})

test('a fallback gets the error and the request, and its other fields are kept', async (t) => {
  const fallback = (error, asked) => ({ content: `${error.code} ${asked.messages[0].content}`, isCanned: true })
  const { client, details } = await down(t, { fallback })
  client.openCircuit()
  const { choices, isCanned } = await client.chatCompletion(request)
  assert.deepEqual([choices[0].message.content, isCanned], ['EOPENBREAKER hi', true])
  assert.deepEqual(details('fallback'), [{ content: 'EOPENBREAKER hi', isCanned: true }])
})

test("there is no fallback for a caller's mistake, or where prose would not do", async (t) => {
  const tools = [{ type: 'function', function: { name: 'f' } }]
  const cases = [
    [400, request],
    [401, request],
    [{ status: 400, error: { code: 'context_length_exceeded' } }, request],
    [{ status: 400, error: { code: 'content_filter' } }, request],
    [503, request, { fallback: false }],
    [503, { messages, response_format: { type: 'json_object' } }],
    [503, { messages, tools, tool_choice: 'required' }],
    [503, { messages, tools, tool_choice: tools[0] }],
  ]
  for (const [outage, asked, options] of cases) {
    const { client } = await down(t, { fallback: 'sorry' }, outage)
    await assert.rejects(client.chatCompletion(asked, options), { statusCode: outage.status ?? outage })
  }
  const { client } = await down(t, { fallback: 'sorry' })
  await assert.rejects(client.embeddings({ input: 'x' }), { statusCode: 503 })
  assert.equal((await client.chatCompletion({ messages, tools })).meta.source, 'fallback')
})

test("a fallback that throws or returns nonsense leaves the provider's error, with the cause", async (t) => {
  const cases = [[() => assert.fail('broken'), /broken/], [() => Promise.reject(new Error('broken')), /broken/], [() => 7, /string/]]
  for (const [fallback, cause] of cases) {
    const { client, seen } = await down(t, { fallback })
    const error = await failureOf(client.chatCompletion(request))
    assert.deepEqual([error.statusCode, seen('fallback')], [503, []])
    assert.match(error.cause.message, cause)
  }
})

test('an abort ends a call whose fallback is still at work', async (t) => {
  const stop = new AbortController()
  const { client } = await down(t, { fallback: () => new Promise(() => stop.abort('left')) })
  assert.equal(await failureOf(client.chatCompletion(request, { signal: stop.signal })), 'left')
})

test('a shutdown waits for a fallback that is at work, and rejects its call at the timeout', async (t) => {
  const { reply, release } = held()
  const { client } = await down(t, { fallback: reply })
  const order = []
  const call = client.chatCompletion(messages).then((answer) => order.push(answer))
  const shutdown = client.shutdown().then(() => order.push('shut down'))
  await once(client, 'failure')
  await sleep(20)
  release('sorry')
  await Promise.all([call, shutdown])
  assert.deepEqual(order, ['sorry', 'shut down'])

  const stuck = await down(t, { fallback: held().reply })
  const error = failureOf(stuck.client.chatCompletion(request, { tag: 'mine' }))
  await once(stuck.client, 'failure')
  await stuck.client.shutdown({ timeout: 0 })
  assert.deepEqual([(await error).code, (await error).tag], ['ESHUTDOWN', 'mine'])
  assert.deepEqual(stuck.seen('failure', 'reject', 'fallback'), ['failure'])
})

test('the cache answers only when no provider can, with the newest answer, before the fallback', async (t) => {
  const { client, mock, seen } = await cached(t, { fallback: 'sorry' })
  mock.script('old', 'new', 503, 503, 400)
  assert.deepEqual(await inTurn(client, 3), ['old', 'new', 'new'])
  const { choices, meta } = await client.chatCompletion(request)
  assert.deepEqual([choices[0].message.content, meta.source], ['new', 'cache'])
  assert.deepEqual(await inTurn(client, 1), ['EBADREQUEST'])
  assert.deepEqual([client.getStatus().stats.cacheHits, seen('fallback').length], [2, 2])
})

test('the cache is by whole request and headers, keeps no empty answer, and drops its oldest', async (t) => {
  const { client, mock } = await cached(t)
  const headers = { 'x-tenant': 'one' }
  const ask = (text, more, options) => client.chatCompletion({ messages: say(text), ...more }, { headers, ...options })
  for (const text of ['a', 'b', 'c']) await ask(text)
  mock.script('')
  await ask('empty')
  client.openCircuit()
  const calls = [
    ...['b', 'c', 'a', 'empty'].map((text) => ask(text)),
    ask('c', { temperature: 0 }),
    ask('c', { model: 'other' }),
    ask('c', {}, { headers: { 'x-tenant': 'two' } }),
    ask('c', {}, { fallback: false }),
  ]
  const hits = (await Promise.allSettled(calls)).map(({ status }) => status === 'fulfilled')
  assert.deepEqual(hits, [true, true, false, false, false, false, false, false])
})

test('the cache keeps embeddings too', async (t) => {
  const { client } = await cached(t)
  const fresh = await client.embeddings({ input: 'x', dimensions: 4 })
  client.openCircuit()
  assert.deepEqual(await client.embeddings({ input: 'x', dimensions: 4 }), fresh)
})
