import assert from 'node:assert/strict'
import { createRequire } from 'node:module'
import { test } from 'node:test'
import { startMockProvider } from 'llm-breakwater/testing'
import OpenAI from 'openai'

const messages = [{ role: 'user', content: 'Hello there' }]
const chat = { model: 'm', messages }
const weather = { name: 'weather', arguments: { city: 'Oslo' } }

async function start(t, options) {
  const mock = await startMockProvider(options)
  t.after(mock.close)
  const sdk = new OpenAI({ baseURL: mock.baseURL, apiKey: mock.apiKey, maxRetries: 0 })
  const post = (body = chat, path = '/chat/completions', init = {}) =>
    fetch(mock.baseURL + path, { method: 'POST', body: JSON.stringify(body), redirect: 'manual', ...init })
  const statuses = async (count, body) => {
    const seen = []
    while (seen.length < count) seen.push((await post(body)).status)
    return seen
  }
  return { mock, sdk, post, statuses }
}

const eventsOf = (text) => [...text.matchAll(/^data: (\{.*)$/gm)].map(([, json]) => JSON.parse(json))

test('CommonJS and ESM get the same function, and no addon is loaded', () => {
  const require = createRequire(import.meta.url)
  assert.equal(require('llm-breakwater/testing').startMockProvider, startMockProvider)
  assert.deepEqual(
    Object.keys(require.cache).filter((file) => file.endsWith('.node')),
    [],
  )
})

test('echoes the last message, and records only the latest requests', async (t) => {
  const { mock, sdk } = await start(t, { record: 2 })
  for (let i = 0; i < 2; i++) await sdk.chat.completions.create(chat)
  const completion = await sdk.chat.completions.create(chat)
  assert.equal(completion.choices[0].message.content, 'echo: Hello there')
  assert.deepEqual(completion.usage, { prompt_tokens: 3, completion_tokens: 5, total_tokens: 8 })
  assert.deepEqual(
    mock.requests.map(({ number, status, body }) => [number, status, body]),
    [
      [2, 200, chat],
      [3, 200, chat],
    ],
  )
})

test('a script comes first, then an outage, then the reply function', async (t) => {
  const { mock, sdk, statuses } = await start(t, { reply: async ({ prompt }) => prompt.toUpperCase(), outage: 503 })
  mock.script(429, 'fine')
  assert.deepEqual(await statuses(3), [429, 200, 503])
  mock.set({ outage: { status: 500, every: 2 } })
  assert.deepEqual(await statuses(3), [500, 200, 500])
  mock.set({ outage: undefined })
  assert.equal((await sdk.chat.completions.create(chat)).choices[0].message.content, 'HELLO THERE')
  assert.deepEqual([mock.stats.served, mock.stats.rateLimited, mock.stats.failed], [3, 1, 3])
})

test('a streamed answer adds up to the plain one, tool calls and usage included', async (t) => {
  const { sdk } = await start(t, { reply: { content: 'Let me  look. ', toolCalls: [{ ...weather, id: 'a' }] } })
  const plain = await sdk.chat.completions.create(chat)
  const streamed = await sdk.chat.completions
    .stream({ ...chat, stream_options: { include_usage: true } })
    .finalChatCompletion()
  for (const {
    choices: [{ message, finish_reason }],
    usage,
  } of [plain, streamed]) {
    assert.equal(message.content, 'Let me  look. ')
    assert.deepEqual(message.tool_calls, [
      { id: 'a', type: 'function', function: { name: 'weather', arguments: '{"city":"Oslo"}' } },
    ])
    assert.deepEqual([finish_reason, usage.completion_tokens], ['tool_calls', 8])
  }
})

test('/responses answers with text and function calls, plain and streamed', async (t) => {
  const { sdk } = await start(t, { reply: { content: 'One moment', toolCalls: [weather] } })
  const request = { model: 'm', input: 'Hi' }
  for (const { output } of [await sdk.responses.create(request), await sdk.responses.stream(request).finalResponse()]) {
    assert.deepEqual([output[0].content[0].text, output[1].arguments], ['One moment', '{"city":"Oslo"}'])
  }
})

test("/messages speaks Anthropic's shapes, events, errors and limit headers", async (t) => {
  const { post } = await start(t, {
    reply: { content: 'Wait', toolCalls: [{ ...weather, id: 'a' }] },
    limits: { rpm: 2 },
  })
  const plain = await post(chat, '/messages')
  assert.equal(plain.headers.get('anthropic-ratelimit-requests-remaining'), '1')
  const { content, stop_reason } = await plain.json()
  assert.deepEqual(content, [
    { type: 'text', text: 'Wait' },
    { type: 'tool_use', id: 'a', name: 'weather', input: { city: 'Oslo' } },
  ])
  assert.equal(stop_reason, 'tool_use')
  const events = eventsOf(await (await post({ ...chat, stream: true }, '/messages')).text())
  assert.equal(
    events.map(({ type, index = '' }) => type.replace('content_block_', '') + index).join(' '),
    'message_start ping start0 delta0 stop0 start1 delta1 delta1 stop1 message_delta message_stop',
  )
  assert.equal((await (await post(chat, '/messages')).json()).error.type, 'rate_limit_error')
})

test('an input has the same unit vector as floats and as base64', async (t) => {
  const { sdk } = await start(t)
  const decoded = await sdk.embeddings.create({ model: 'm', input: ['a', 'b'] })
  const floats = await sdk.embeddings.create({ model: 'm', input: 'b', encoding_format: 'float' })
  assert.deepEqual(floats.data[0].embedding.map(Math.fround), decoded.data[1].embedding)
  assert.notDeepEqual(decoded.data[0].embedding, decoded.data[1].embedding)
  assert.equal(decoded.data[0].embedding.length, 1536)
  assert.ok(Math.abs(Math.hypot(...decoded.data[0].embedding) - 1) < 1e-6)
})

test('checks a given key, the path, the body and the context window', async (t) => {
  const { sdk, post } = await start(t, { apiKey: 'right', model: 'tiny', contextWindow: 2 })
  const init = { headers: { 'x-api-key': 'right' } }
  assert.equal((await post()).status, 401)
  assert.equal((await post(chat, '/nothing', init)).status, 404)
  assert.equal((await post(null, '/chat/completions?api-version=1', init)).status, 400)
  assert.equal((await sdk.models.list()).data[0].id, 'tiny')
  await assert.rejects(sdk.chat.completions.create(chat), { status: 400, code: 'context_length_exceeded' })
})

test('a burst is enforced below what the headers say, and stays spent when limits change', async (t) => {
  const { mock, post, statuses } = await start(t, { limits: { rpm: 3, burst: 2, retryAfter: true } })
  assert.deepEqual(await statuses(3), [200, 200, 429])
  const { headers } = await post()
  assert.deepEqual(
    [headers.get('x-ratelimit-limit-requests'), headers.get('x-ratelimit-remaining-requests')],
    ['3', '1'],
  )
  assert.ok(headers.get('retry-after') > 10 && headers.get('retry-after') <= 20)
  mock.set({ limits: { rpm: 4, burst: 2, headers: false } })
  const silent = await post()
  assert.deepEqual([silent.status, [...silent.headers.keys()].filter((name) => /limit|retry/.test(name))], [429, []])
})

test('tokens are charged by the cap, and a request over the whole limit is told so', async (t) => {
  const { post, statuses } = await start(t, { limits: { tpm: 100, tokensLeft: 80 } })
  assert.deepEqual(await statuses(2, { ...chat, max_tokens: 70 }), [200, 429])
  assert.match(await (await post({ ...chat, max_tokens: 101 })).text(), /Request too large for/)
})

test('a fixed window refuses until it ends', async (t) => {
  const { mock, post, statuses } = await start(t, { limits: { window: { ms: 60_000, requests: 2 } } })
  assert.deepEqual(await statuses(3), [200, 200, 429])
  mock.set({ limits: { window: { ms: 20, requests: 1 } } })
  await post()
  await mock.until(() => performance.now() > mock.requests.at(-1).at + 20)
  assert.equal((await post()).status, 200)
})

test('a client that leaves is seen, and frees its place', async (t) => {
  const { mock, post } = await start(t, { limits: { maxConcurrent: 1 }, latency: 60_000 })
  const leave = new AbortController()
  const waiting = post(chat, undefined, { signal: leave.signal })
  await mock.until(({ received }) => received === 1)
  mock.set({ latency: undefined })
  assert.equal((await post()).status, 429)
  leave.abort()
  await assert.rejects(waiting)
  await mock.until(({ aborted }) => aborted === 1)
  assert.equal((await post()).status, 200)
  assert.deepEqual(
    mock.requests.map(({ aborted }) => aborted),
    [true, false, false],
  )
})

test('sends any status, headers and body, gzip and redirects', async (t) => {
  const { mock, post } = await start(t)
  mock.script(
    { status: 502, headers: { 'Content-Type': 'text/html' }, body: '<p>' },
    { gzip: true },
    { redirect: '/away' },
  )
  const html = await post()
  assert.deepEqual([html.status, html.headers.get('content-type'), await html.text()], [502, 'text/html', '<p>'])
  const zipped = await post()
  assert.deepEqual([zipped.headers.get('content-encoding'), (await zipped.json()).object], ['gzip', 'chat.completion'])
  const moved = await post()
  assert.deepEqual([moved.status, moved.headers.get('location')], [307, '/away'])
})

test('breaks a plain reply in each way', async (t) => {
  const { mock, post } = await start(t)
  mock.script(...['reset', 'cut', 'end', 'error', 'stall', 'hang'].map((fault) => ({ fault })))
  await assert.rejects(post(), ({ cause }) => cause.code === 'ECONNRESET')
  await assert.rejects(
    post().then((response) => response.text()),
    TypeError,
  )
  await assert.rejects((await post()).json(), SyntaxError)
  assert.equal((await (await post()).json()).error.type, 'server_error')
  const stalled = await post()
  const unanswered = [stalled.text(), post()].map((pending) => assert.rejects(pending))
  await mock.until(({ inFlight }) => inFlight === 2)
  assert.equal(mock.stats.aborted, 0)
  await Promise.all([mock.close(), ...unanswered])
})

test('breaks a stream in each way, after the given number of chunks', async (t) => {
  const { mock, post } = await start(t)
  async function read(reply, enough = /$^/) {
    mock.script({ chunks: ['a', 'b', 'c'], after: 2, ...reply })
    let text = ''
    try {
      for await (const bytes of (await post({ ...chat, stream: true })).body) {
        if (enough.test((text += Buffer.from(bytes)))) break
      }
    } catch {
      text += 'data: {"error":{"message":"!"}}'
    }
    return eventsOf(text)
      .map(({ error, choices }) => error?.message ?? choices[0].delta.content ?? '.')
      .join('')
  }
  assert.equal(await read({ chunkDelay: 1 }), 'abc.')
  assert.equal(await read({ fault: 'cut', chunkDelay: 20 }), 'ab!')
  assert.equal(await read({ fault: 'end' }), 'ab')
  assert.equal(await read({ fault: 'error', after: 0, error: { message: 'Gone' } }), 'Gone')
  assert.equal(await read({ fault: 'stall', keepAlive: 1 }, /: keep-alive/), 'ab')
  assert.equal(await read({ raw: ['data: {"error":', Buffer.from('{"message":"raw"}}\n\n')] }), 'raw')
})

test('an endless stream waits for its reader', async (t) => {
  let pulled = 0
  function* endless() {
    while (++pulled) yield 'x'.repeat(10_000)
  }
  const { mock, post } = await start(t, { reply: { chunks: endless() } })
  const response = await post({ ...chat, stream: true })
  await response.body.cancel()
  await mock.until(({ aborted }) => aborted === 1)
  assert.ok(pulled < 10_000)
})

test('a misspelt option, limit, field or fault is named', async (t) => {
  const { mock } = await start(t)
  await assert.rejects(startMockProvider({ latancy: 1 }), /Unknown option "latancy"/)
  assert.throws(() => mock.set({ limits: { rps: 1 } }), /Unknown limit "rps"/)
  assert.throws(() => mock.set({ outage: { fault: 'freeze' } }), /Unknown fault "freeze"/)
  assert.throws(() => mock.script({ text: 'a' }), /Unknown reply field "text"/)
  await assert.rejects(
    mock.until(({ served }) => served, 1),
    /Waited 1 ms for .*"served":0/,
  )
})
