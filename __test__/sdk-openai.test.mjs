import assert from 'node:assert/strict'
import { once } from 'node:events'
import { createServer } from 'node:http'
import { buffer } from 'node:stream/consumers'
import { test } from 'node:test'
import { ProtectedClient } from 'llm-breakwater'
import OpenAI, { toFile } from 'openai'
import { zodResponseFormat } from 'openai/helpers/zod'
import { z } from 'zod'
import { collect, endless, withBackup, withMock } from './support/providers.mjs'

const model = 'mock-model'
const chat = { model, messages: [{ role: 'user', content: 'Hi' }] }
const sdkFor = (client, more) => new OpenAI({ ...client.optionsFor('openai'), ...more })
const textOf = async (stream) => (await collect(stream, (chunk) => chunk.choices[0].delta.content ?? '')).join('')

/** For the paths that the mock does not serve. Each request gets the next handler. */
async function withServer(t, handlers, options) {
  const requests = []
  const server = createServer(async (req, res) => {
    requests.push({ method: req.method, url: req.url, headers: req.headers, body: await buffer(req) })
    handlers.shift()(res)
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  t.after(() => (server.close(), server.closeAllConnections()))
  const baseURL = `http://127.0.0.1:${server.address().port}/api?api-version=7`
  const client = new ProtectedClient({ providers: [{ baseURL, apiKey: 'key', model }], baseDelay: 1, ...options })
  return { requests, client, openai: sdkFor(client) }
}
const json =
  (body, status = 200) =>
  (res) =>
    res.writeHead(status, { 'content-type': 'application/json' }).end(JSON.stringify(body))

test('a POST with no body states its length', async (t) => {
  const { requests, openai } = await withServer(t, [json({ id: 'b', object: 'batch' })])
  await openai.batches.cancel('b')
  assert.equal(requests[0].headers['content-length'], '0')
})

test('a chat call fails over, and its headers say where to', async (t) => {
  const { first, backup, client } = await withBackup(t)
  const successes = []
  client.on('success', (completion) => successes.push(completion.meta.provider))
  first.script(503)
  backup.script({ content: 'Grüße 😀', headers: { 'x-request-id': 'req-7' } })
  const { data, response } = await sdkFor(client).chat.completions.create(chat).withResponse()
  assert.deepEqual([data.choices[0].message.content, data._request_id], ['Grüße 😀', 'req-7'])
  assert.equal(response.headers.get('x-breakwater-provider'), 'backup')
  assert.deepEqual([backup.requests[0].body.model, successes], ['backup-model', ['backup']])
})

test("the SDK's URL, key and organisation never reach a provider, and the user's own headers do", async (t) => {
  const { mock, client } = await withMock(t)
  const { mock: elsewhere } = await withMock(t)
  const own = { apiKey: 'sdk-secret', organization: 'sdk-org', project: 'sdk-project', baseURL: elsewhere.baseURL }
  const openai = sdkFor(client, { ...own, defaultHeaders: { 'x-title': 'Shop', 'api-key': 'sdk-secret' } })
  await openai.chat.completions.create(chat)
  await openai.responses.create({ model, input: 'Hi' })
  await openai.models.list()
  assert.deepEqual([mock.requests.length, elsewhere.requests.length], [3, 0])
  for (const { headers } of mock.requests) {
    assert.deepEqual([headers.authorization, headers['x-title']], [`Bearer ${mock.apiKey}`, 'Shop'])
    assert.doesNotMatch(JSON.stringify(headers), /sdk-|stainless|openai/i)
  }
})

test('streams, tools and structured output work, also from Anthropic', async (t) => {
  for (const api of ['openai', 'anthropic']) {
    const { mock, client } = await withMock(t, { api })
    const { completions } = sdkFor(client).chat
    mock.script({ fault: 'cut', after: 0 }, 'one two,\nthree')
    const stream = await completions.create({ ...chat, stream: true })
    assert.equal(await textOf(stream), 'one two,\nthree')

    mock.script({ toolCalls: [{ name: 'add', arguments: { a: 2, b: 3 } }] }, 'It is 5')
    const add = { name: 'add', description: 'Adds', parameters: {}, parse: JSON.parse, function: ({ a, b }) => a + b }
    const runner = completions.runTools({ ...chat, stream: true, tools: [{ type: 'function', function: add }] })
    assert.deepEqual([await runner.finalContent(), await runner.finalFunctionToolCallResult()], ['It is 5', '5'])

    mock.script('{"city":"Oslo"}')
    const response_format = zodResponseFormat(z.object({ city: z.string() }), 'place')
    const { choices } = await completions.parse({ ...chat, response_format })
    assert.deepEqual(choices[0].message.parsed, { city: 'Oslo' })
  }
})

test('embeddings are retried, and never go to another model', async (t) => {
  const { first, backup, client } = await withBackup(t)
  const request = { model, input: ['a', 'b'], dimensions: 4 }
  const expected = await new OpenAI(first.endpoint).embeddings.create(request)
  first.script(503)
  assert.deepEqual(await sdkFor(client).embeddings.create(request), expected)
  assert.equal(backup.stats.received, 0)
})

test('/responses fails over, plain and streamed, and its usage is counted', async (t) => {
  const { first, backup, client } = await withBackup(t)
  const { responses } = sdkFor(client)
  first.script(503, { fault: 'error', after: 0 })
  backup.set({ reply: { content: 'a b c', usage: { inputTokens: 5, outputTokens: 3 } } })
  assert.equal((await responses.create({ model, input: 'Hi' })).output_text, 'a b c')
  const stream = responses.stream({ model, input: 'Hi' })
  const types = await collect(stream, ({ type }) => type)
  assert.equal(types.filter((type) => type === 'response.created').length, 1)
  assert.equal((await stream.finalResponse()).output[0].content[0].text, 'a b c')
  assert.equal(backup.requests[1].body.model, 'backup-model')
  assert.deepEqual(client.getStatus().providers[1].usage, { inputTokens: 10, outputTokens: 6 })
})

test('/responses that names an id of unknown origin is retried where the state is, and never hedged', async (t) => {
  const { first, backup, client } = await withBackup(t, { hedge: { after: 1, budget: 1 } })
  first.script(503, { content: 'Still here', delay: 60 })
  backup.script({ status: 400, error: { code: 'previous_response_not_found' } })
  const response = await sdkFor(client).responses.create({ model, input: 'Hi', previous_response_id: 'resp_1' })
  assert.deepEqual([response.output_text, first.stats.received, backup.stats.received], ['Still here', 2, 1])
})

test('a response that the backup stored is continued and looked up there', async (t) => {
  const { first, backup, client } = await withBackup(t)
  const { responses } = sdkFor(client)
  first.script(503)
  const { id } = await responses.create({ model, input: 'Hi' })
  const next = await responses.stream({ model, input: 'And then?', previous_response_id: id }).finalResponse()
  await responses.retrieve(next.id).catch(() => {})
  assert.deepEqual([first.stats.received, backup.requests[2].path], [1, `/v1/responses/${next.id}`])

  // Each mock numbers its responses, so the first one now gives out the same id.
  assert.equal((await responses.create({ model, input: 'Hi' })).id, next.id)
  await responses.create({ model, input: 'And then?', previous_response_id: next.id })
  assert.deepEqual([first.stats.received, backup.stats.received], [3, 3])
})

test("errors are the SDK's own, after the client's attempts and no more", async (t) => {
  for (const [reply, kind, attempts] of [
    [400, OpenAI.BadRequestError, 1],
    [401, OpenAI.AuthenticationError, 1],
    [404, OpenAI.NotFoundError, 1],
    [429, OpenAI.RateLimitError, 2],
    [500, OpenAI.InternalServerError, 2],
    [{ fault: 'error' }, OpenAI.InternalServerError, 2],
    [{ fault: 'reset' }, OpenAI.APIConnectionError, 2],
    [{ fault: 'hang' }, OpenAI.APIConnectionTimeoutError, 2],
  ]) {
    const { mock, client } = await withMock(t, { maxRetries: 1, timeout: reply.fault === 'hang' ? 300 : 10_000 })
    mock.set({ outage: reply })
    // Even with the SDK's retries turned on again.
    await assert.rejects(sdkFor(client, { maxRetries: 1 }).chat.completions.create(chat), kind)
    assert.deepEqual([mock.stats.received, client.getStatus().stats.fires], [attempts, 1], JSON.stringify(reply))
  }
})

test("with the SDK's retries on again, each call still throws its own error", async (t) => {
  const { mock, client } = await withMock(t, { maxRetries: 0, timeout: 200, circuitBreaker: false })
  mock.set({ reply: ({ prompt }) => ({ fault: prompt }) })
  const { completions } = sdkFor(client, { maxRetries: 1 }).chat
  const kindOf = (content) =>
    completions.create({ model, messages: [{ role: 'user', content }] }).catch((error) => error.constructor.name)
  assert.deepEqual(await Promise.all([kindOf('reset'), kindOf('hang')]), ['APIConnectionError', 'APIConnectionTimeoutError'])
  assert.equal(mock.stats.received, 2)
})

test("an error keeps the provider's code, and the client's own refusals get a status", async (t) => {
  const { mock, client } = await withMock(t)
  const create = (request = chat) => sdkFor(client).chat.completions.create(request)
  mock.script({ status: 429, error: { code: 'insufficient_quota' }, headers: { 'x-request-id': 'req-1' } })
  await assert.rejects(create(), { status: 429, code: 'insufficient_quota', requestID: 'req-1' })
  await assert.rejects(create({ model, messages: [] }), { status: 400, code: 'EINVALID' })
  client.openCircuit()
  await assert.rejects(create(), { status: 503, code: 'EOPENBREAKER' })
  await assert.rejects(sdkFor(client).models.list(), { status: 503, code: 'EOPENBREAKER' })
  await client.shutdown()
  await assert.rejects(create(), { status: 503, code: 'ESHUTDOWN' })
  assert.throws(() => client.optionsFor('OpenAI'), { name: 'TypeError', message: /'openai', 'anthropic', 'google', 'ai' or/ })
})

test('a stream that ends early throws, where the SDK alone would not notice', async (t) => {
  const { mock, client } = await withMock(t)
  const openai = sdkFor(client)
  mock.set({ outage: { fault: 'end', content: 'a b c' } })
  const isCut = (error) => error instanceof OpenAI.APIError && error.code === 'ESTREAM'
  await assert.rejects(collect(await openai.chat.completions.create({ ...chat, stream: true })), isCut)
  await assert.rejects(collect(await openai.responses.create({ model, input: 'Hi', stream: true })), isCut)
  assert.equal(mock.stats.received, 2)
})

test('an abort or a break closes the connection', async (t) => {
  const { mock, client } = await withMock(t)
  const { completions } = sdkFor(client).chat
  mock.script({ fault: 'hang' }, endless().reply, endless().reply)
  const controller = new AbortController()
  const call = completions.create(chat, { signal: controller.signal })
  await mock.until((stats) => stats.received === 1)
  controller.abort()
  await assert.rejects(call, OpenAI.APIUserAbortError)
  for await (const _ of await completions.create({ ...chat, stream: true })) break
  const stream = await completions.create({ ...chat, stream: true })
  await collect(stream, () => stream.controller.abort())
  await mock.until((stats) => stats.aborted === 3)
})

test('the cache and the fallback answer chat, plain and streamed, and /responses in its own shape', async (t) => {
  const fallback = (_error, request) => `Sorry: ${request.messages[0].content}`
  const { mock, client } = await withMock(t, { maxRetries: 0, fallback, circuitBreaker: { cacheCapacity: 9 } })
  const openai = sdkFor(client)
  await openai.chat.completions.create(chat)
  await openai.embeddings.create({ model, input: 'Hi', encoding_format: 'float' })
  mock.set({ outage: 503 })
  const { data, response } = await openai.chat.completions.create(chat).withResponse()
  assert.equal(data.choices[0].message.content, 'echo: Hi')
  assert.equal(response.headers.get('x-breakwater-source'), 'cache')
  assert.equal(await textOf(await openai.chat.completions.create({ ...chat, stream: true })), 'Sorry: Hi')
  assert.equal((await openai.responses.create({ model, input: 'Hi', encoding_format: 'float' })).output_text, 'Sorry: Hi')
})

test('other paths stay with the first provider', async (t) => {
  const { first, backup, client } = await withBackup(t)
  first.script(503, 429)
  assert.equal((await sdkFor(client).models.list()).data[0].id, model)
  assert.deepEqual([first.stats.received, backup.stats.received], [3, 0])
})

test('an upload is sent again byte for byte', async (t) => {
  const { requests, openai } = await withServer(t, [json({}, 503), json({ id: 'file-1' }, 201)])
  const bytes = Buffer.from(Array.from({ length: 300_000 }, (_, index) => index % 256))
  const upload = openai.files.create({ file: await toFile(bytes, 'a.bin'), purpose: 'batch' })
  const { data, response } = await upload.withResponse()
  assert.deepEqual([data.id, response.status], ['file-1', 201])
  assert.ok(requests[0].body.equals(requests[1].body))
  const form = await new Response(requests[1].body, { headers: requests[1].headers }).formData()
  assert.ok(bytes.equals(Buffer.from(await form.get('file').arrayBuffer())))
})

test('any method, query and status passes, and a record of a failure is no failure', async (t) => {
  const usage = { input_tokens: 9 }
  const failed = { object: 'response', status: 'failed', error: { code: 'server_error' }, output: [], usage }
  const handlers = [json({ data: [] }), (res) => res.writeHead(204).end(), json(failed), json({}, 404)]
  const { requests, client, openai } = await withServer(t, handlers)
  await openai.files.list({ purpose: 'a b', limit: 2 })
  assert.equal(await openai.files.delete('a/b'), null)
  assert.equal((await openai.responses.retrieve('r')).status, 'failed')
  await assert.rejects(openai.files.retrieve('gone'), OpenAI.NotFoundError)
  assert.deepEqual(
    requests.slice(0, 2).map(({ method, url }) => `${method} ${url}`),
    ['GET /api/files?api-version=7&purpose=a%20b&limit=2', 'DELETE /api/files/a%2Fb?api-version=7'],
  )
  assert.equal(client.getStatus().providers[0].usage.inputTokens, 0)
})

test('a binary reply is retried while it is short, and passed on as it comes when it has no length', async (t) => {
  const bytes = Buffer.from([0xff, 0xfb, 0, 0x80])
  const headers = { 'content-type': 'audio/mpeg', 'content-length': bytes.length }
  let open
  const { requests, openai } = await withServer(t, [
    (res) => res.writeHead(200, headers).write(bytes.subarray(0, 2), () => res.destroy()),
    (res) => res.writeHead(200, headers).end(bytes),
    (res) => (open = res).writeHead(200, { 'content-type': 'audio/mpeg' }).write(bytes),
  ])
  const speak = () => openai.audio.speech.create({ model: 'tts-1', voice: 'alloy', input: 'Hi' })
  const whole = await speak()
  assert.deepEqual([Buffer.from(await whole.arrayBuffer()), whole.headers.get('content-type')], [bytes, 'audio/mpeg'])
  assert.equal(JSON.parse(requests[0].body).model, 'tts-1')

  const reader = (await speak()).body.getReader()
  assert.deepEqual(Buffer.from((await reader.read()).value), bytes)
  open.destroy()
  await assert.rejects(reader.read(), { code: 'ESTREAM' })
})

test("another path's events keep their names", async (t) => {
  const events = 'event: thread.run.created\ndata: {"id":"run"}\n\nevent: done\ndata: [DONE]\n\n'
  const { requests, openai } = await withServer(t, [
    (res) => res.writeHead(200, { 'content-type': 'text/event-stream' }).end(events),
  ])
  const stream = await openai.beta.threads.runs.create('t', { assistant_id: 'a', stream: true })
  assert.deepEqual(await collect(stream), [{ event: 'thread.run.created', data: { id: 'run' } }])
  assert.equal(requests[0].headers['openai-beta'], 'assistants=v2')
})

test('failures on other paths open the circuit', async (t) => {
  const options = { maxRetries: 0, circuitBreaker: { failureThreshold: 2, resetTimeout: 60_000 } }
  const { openai } = await withServer(t, [json({}, 500), json({}, 500)], options)
  for (const expected of [{ status: 500 }, { status: 500 }, { code: 'EOPENBREAKER' }]) {
    await assert.rejects(openai.files.list(), expected)
  }
})

test('the fetch takes a Request too', async (t) => {
  const { client } = await withMock(t)
  const { fetch, baseURL } = client.optionsFor('openai')
  const init = { method: 'POST', body: JSON.stringify(chat) }
  const response = await fetch(new Request(`${baseURL}/chat/completions`, init))
  assert.equal((await response.json()).choices[0].message.content, 'echo: Hi')
})
