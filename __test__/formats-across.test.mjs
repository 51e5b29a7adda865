// Chat Completions, Responses and Messages each fail over to the other two, whose mocks are strict.
import assert from 'node:assert/strict'
import { describe, test } from 'node:test'
import { REQUESTS, eventsOf, postThrough, speaking, textOf } from './support/formats.mjs'
import { messages, single } from './support/setup.mjs'

const FORMATS = ['chat', 'responses', 'messages']
const user = (content) => [{ role: 'user', content }]
const [PNG, PDF] = ['iVBORw0KGgo=', 'JVBERi0xLjQ=']
const [pngUrl, pdfUrl] = [`data:image/png;base64,${PNG}`, `data:application/pdf;base64,${PDF}`]
const schema = { type: 'object', properties: { city: { type: 'string' } }, required: ['city'], additionalProperties: false }

/** An image, a PDF, a schema and an effort, as each format writes them. */
const RICH = {
  chat: {
    messages: user([
      { type: 'image_url', image_url: { url: pngUrl } },
      { type: 'file', file: { filename: 'a.pdf', file_data: pdfUrl } },
    ]),
    response_format: { type: 'json_schema', json_schema: { name: 'place', schema, strict: true } },
    reasoning_effort: 'high',
  },
  responses: {
    input: user([
      { type: 'input_image', image_url: pngUrl },
      { type: 'input_file', filename: 'a.pdf', file_data: pdfUrl },
    ]),
    text: { format: { type: 'json_schema', name: 'place', schema, strict: true } },
    reasoning: { effort: 'high' },
  },
  messages: {
    messages: user([
      { type: 'image', source: { type: 'base64', media_type: 'image/png', data: PNG } },
      { type: 'document', source: { type: 'base64', media_type: 'application/pdf', data: PDF } },
    ]),
    output_config: { format: { type: 'json_schema', schema }, effort: 'high' },
  },
}
const RICH_OF = {
  chat: ({ messages: [{ content }], response_format: format, reasoning_effort: effort }) =>
    [content[0].image_url.url, content[1].file.file_data, format.json_schema.schema, effort],
  responses: ({ input: [{ content }], text, reasoning }) =>
    [content[0].image_url, content[1].file_data, text.format.schema, reasoning.effort],
  messages: ({ messages: [{ content }], output_config: config }) =>
    [...content.map(({ source }) => `data:${source.media_type};base64,${source.data}`), config.format.schema, config.effort],
}
const REASONING_MODELS = { chat: 'gpt-5', responses: 'gpt-5', messages: 'claude-sonnet-5' }

/** Whether it was cut short, and its input, cached and output tokens. A stream's last events have all of these. */
const ENDING_OF = {
  chat: (parts) => {
    const { usage } = parts.at(-1)
    const isCut = parts.some(({ choices }) => choices[0]?.finish_reason === 'length')
    return [isCut, usage.prompt_tokens, usage.prompt_tokens_details.cached_tokens, usage.completion_tokens]
  },
  responses: (parts) => {
    const { usage, incomplete_details: details } = parts.at(-1).response ?? parts.at(-1)
    return [details.reason === 'max_output_tokens', usage.input_tokens, usage.input_tokens_details.cached_tokens, usage.output_tokens]
  },
  messages: (parts) => {
    const { usage, delta, stop_reason: reason = delta.stop_reason } = parts.findLast((part) => part.usage)
    const cached = usage.cache_read_input_tokens
    return [reason === 'max_tokens', usage.input_tokens + cached, cached, usage.output_tokens]
  },
}
const OWN_SEARCH = {
  chat: { web_search_options: {} },
  responses: { tools: [{ type: 'web_search' }] },
  messages: { tools: [{ type: 'web_search_20250305', name: 'web_search' }] },
}

for (const from of FORMATS) {
  for (const to of FORMATS.filter((format) => format !== from)) {
    describe(`${from} to ${to}`, () => {
      async function inOutage(t, more = []) {
        const setup = await speaking(t, [from, { format: to, model: REASONING_MODELS[to] }, ...more], { maxRetries: 0 })
        setup.a.set({ outage: 503 })
        return setup
      }

      test('images, PDFs, structured output and effort are carried', async (t) => {
        const { b, client } = await inOutage(t)
        assert.equal(await textOf(from, postThrough(client, from, { ...REQUESTS[from], ...RICH[from] })), 'b')
        assert.deepEqual(RICH_OF[to](b.requests.at(-1).body), [pngUrl, pdfUrl, schema, 'high'])
        if (to === 'responses') assert.equal(b.requests[0].body.store, false)
      })

      test('the stop reason and usage come back, plain and streamed', async (t) => {
        const { b, client } = await inOutage(t)
        b.set({ reply: { content: 'b', finishReason: 'length', usage: { inputTokens: 9, cachedInputTokens: 4, outputTokens: 2 } } })
        assert.deepEqual(ENDING_OF[from]([await (await postThrough(client, from)).json()]), [true, 9, 4, 2])
        const request = { ...REQUESTS[from], ...(from === 'chat' && { stream_options: { include_usage: true } }) }
        const events = eventsOf(await (await postThrough(client, from, request, { stream: true })).text())
        assert.deepEqual(ENDING_OF[from](events), [true, 9, 4, 2])
      })

      test("an error comes in the caller's format", async (t) => {
        const { a, client } = await speaking(t, [to], { maxRetries: 0 })
        a.script({ status: 400, error: { message: 'No such thing' } })
        const response = await postThrough(client, from)
        const { type, error } = await response.json()
        assert.deepEqual([response.status, type, error.type], [400, from === 'messages' ? 'error' : undefined, 'invalid_request_error'])
        assert.match(error.message, /No such thing/)
      })

      test("a provider's own search skips the other format, and the reason is given", async (t) => {
        const request = { ...REQUESTS[from], ...OWN_SEARCH[from] }
        const { b, client } = await inOutage(t, [from])
        assert.equal(await textOf(from, postThrough(client, from, request)), 'c')
        assert.ok(b.requests.every(({ api }) => api !== to))
        const alone = await speaking(t, [{ format: to }])
        const response = await postThrough(alone.client, from, request)
        // An entry for chat is asked whether it has /responses.
        if (from !== 'responses' || to !== 'chat') assert.equal(response.status, 400)
        assert.match((await response.json()).error.message, /web_search/)
      })
    })
  }
}

test('a response that is only queued passes to its own SDK, and is no answer in another format', async (t) => {
  const { a, client } = await speaking(t, ['responses'], { maxRetries: 0 })
  a.set({ reply: { body: { id: 'resp_1', object: 'response', status: 'queued', output: [] } } })
  const own = await postThrough(client, 'responses', { ...REQUESTS.responses, background: true })
  assert.deepEqual([(await own.json()).status, (await postThrough(client, 'messages')).status], ['queued', 502])
})

test("Gemini's API stays among Gemini entries", async (t) => {
  const { a, b, client } = await speaking(t, ['gemini', 'messages', 'gemini'])
  a.set({ outage: 503 })
  assert.deepEqual([await textOf('gemini', postThrough(client, 'gemini')), b.stats.received], ['c', 0])
})

test("provider: 'gemini' speaks both its own API and chat", async (t) => {
  const { mock, client } = await single(t, { provider: 'gemini' }, { strict: true })
  for (const api of ['gemini', 'chat', 'messages']) assert.equal(await textOf(api, postThrough(client, api)), 'echo: Hi')
  assert.deepEqual(mock.requests.map(({ api }) => api), ['gemini', 'chat', 'chat'])
})

const tools = [{ type: 'function', function: { name: 'weather', parameters: schema } }]
const weather = { toolCalls: [{ name: 'weather', arguments: { city: 'Oslo' } }] }

test("api: 'responses' serves chatCompletion, tools included, and stores nothing unless asked", async (t) => {
  const { a, client } = await speaking(t, ['responses'])
  a.script(weather, weather)
  const plain = await client.chatCompletion({ messages, tools })
  const streamed = await (await client.chatCompletion({ messages, tools, stream: true, store: true })).finalCompletion()
  for (const { choices: [{ message, finish_reason: reason }] } of [plain, streamed]) {
    assert.deepEqual([message.tool_calls[0].function, reason], [{ name: 'weather', arguments: '{"city":"Oslo"}' }, 'tool_calls'])
  }
  assert.deepEqual(a.requests.map(({ body }) => body.store), [false, true])
})

test("provider: 'openai' picks Responses only where Chat Completions would refuse", async (t) => {
  const { mock, client } = await single(t, { provider: 'openai' }, { strict: true })
  for (const [fields, api] of [
    [{ model: 'gpt-5.6', tools }, 'responses'],
    [{ model: 'gpt-6', tools, reasoning_effort: 'high' }, 'responses'],
    [{ model: 'gpt-5.4', tools, reasoning_effort: 'low' }, 'responses'],
    [{ model: 'gpt-5.4', tools }, 'chat'],
    [{ model: 'gpt-5.6', tools, reasoning_effort: 'none' }, 'chat'],
    [{ model: 'gpt-5.6' }, 'chat'],
  ]) {
    const { meta } = await client.chatCompletion({ messages, ...fields })
    assert.deepEqual([mock.requests.at(-1).api, meta.attempts], [api, 1], JSON.stringify(fields))
  }
})

test('a host that lacks /responses gets chat at no cost in retries, and from then on at once', async (t) => {
  const { a, client } = await speaking(t, ['chat'], { maxRetries: 0 })
  for (const stream of [true, false]) assert.equal(await textOf('responses', postThrough(client, 'responses', undefined, { stream })), 'a')
  assert.deepEqual(a.requests.map(({ api }) => api), ['responses', 'chat', 'chat'])
})

test('a 404 that chat gets too, as for a wrong model, is not remembered', async (t) => {
  const { mock, client } = await single(t, { maxRetries: 0 })
  mock.script(404, 404)
  assert.equal((await postThrough(client, 'responses')).status, 404)
  assert.equal(await textOf('responses', postThrough(client, 'responses')), 'echo: Hi')
  assert.deepEqual(mock.requests.map(({ api }) => api), ['responses', 'chat', 'responses'])
})

test('models gives each model its own backup, and an entry with none for it is skipped', async (t) => {
  const { a, b, c, client } = await speaking(
    t,
    [
      { format: 'messages', model: undefined },
      { format: 'chat', model: undefined, models: { large: 'large-b', small: 'small-b' } },
      { format: 'chat', model: 'any-c', models: { large: 'large-c' } },
    ],
    { circuitBreaker: false },
  )
  a.set({ outage: 503 })
  const ask = (model) => textOf('messages', postThrough(client, 'messages', { ...REQUESTS.messages, model }))
  assert.deepEqual([await ask('large'), await ask('small'), await ask('other')], ['b', 'b', 'c'])
  b.set({ outage: 503 })
  assert.equal((await client.chatCompletion({ model: 'large', messages })).meta.model, 'large-c')
  const modelsOf = (mock) => mock.requests.map(({ body }) => body.model)
  assert.deepEqual([modelsOf(b), modelsOf(c)], [['large-b', 'small-b', 'large-b'], ['any-c', 'large-c']])
})

test('meta.omitted names what was left out for the provider', async (t) => {
  const { a, client } = await speaking(t, [{ format: 'messages', model: 'claude-opus-5-5' }])
  const { meta } = await client.chatCompletion({ messages, temperature: 0.2 })
  assert.deepEqual([meta.omitted, 'temperature' in a.requests[0].body], [['temperature'], false])
  assert.equal((await client.chatCompletion({ messages })).meta.omitted, undefined)
})
