// A request in its provider's own format passes untouched, and gets all that a chat call gets.
import assert from 'node:assert/strict'
import { subscribe, unsubscribe } from 'node:diagnostics_channel'
import { once } from 'node:events'
import { createServer } from 'node:http'
import { text } from 'node:stream/consumers'
import { describe, test } from 'node:test'
import { ProtectedClient } from 'llm-breakwater'
import { ENTRY_APIS, REQUESTS, eventsOf, postThrough, speaking, textOf } from './support/formats.mjs'
import { HANG, held, until } from './support/setup.mjs'

/** Spaces, escapes and numbers that would not survive being parsed and written again. */
const ODD = '"future_field" : {"big":12345678901234567890,"exact":1.50,"text":"\\u00e9\\/"}'
const WRITTEN = {
  responses: `{"model":"asked","input":[{"type":"future_item"}],${ODD}}`,
  messages: `{"model":"asked","max_tokens":9,"thinking":{"type":"adaptive"},"messages":[{"role":"user","content":[{"type":"text","text":"Hi","cache_control":{"type":"ephemeral"}}]}],${ODD}}`,
  gemini: `{"contents":[{"parts":[{"text":"Hi"}]}],${ODD}}`,
}
const ANSWERS = {
  responses: `{"id":"resp_1","object":"response","status":"completed","output":[],${ODD}}`,
  messages: `{"type":"message","role":"assistant","content":[{"type":"future_block"}],"stop_reason":"end_turn",${ODD}}`,
  gemini: `{"candidates":[{"content":{"parts":[{"text":"a"}]},"finishReason":"STOP"}],${ODD}}`,
}
const KEY_HEADERS = { responses: 'authorization', messages: 'x-api-key', gemini: 'x-goog-api-key' }
const ERROR_SHAPES = {
  responses: ({ error }) => typeof error.message === 'string' && typeof error.code === 'string',
  messages: ({ type, error }) => type === 'error' && error.type.endsWith('_error'),
  gemini: ({ error }) => error.code >= 400 && /^[A-Z_]+$/.test(error.status),
}

for (const api of ['responses', 'messages', 'gemini']) {
  describe(api, () => {
    const ask = (client, more) => postThrough(client, api, REQUESTS[api], more)

    test('the bytes pass both ways, but for the model and the credential', async (t) => {
      const seen = []
      const server = createServer(async (req, res) => {
        seen.push({ url: req.url, headers: req.headers, body: await text(req) })
        res.writeHead(200, { 'content-type': 'application/json' }).end(ANSWERS[api])
      })
      await once(server.listen(0, '127.0.0.1'), 'listening')
      t.after(() => (server.close(), server.closeAllConnections()))
      const baseURL = `http://127.0.0.1:${server.address().port}/v1`
      const models = { asked: 'sent', 'mock-model': 'sent' }
      const client = new ProtectedClient({ providers: [{ baseURL, apiKey: 'real', api: ENTRY_APIS[api], models }] })
      const headers = { authorization: 'Bearer sdk-key', 'x-api-key': 'sdk-key', 'x-goog-api-key': 'sdk-key' }
      assert.equal(await (await postThrough(client, api, WRITTEN[api], { headers })).text(), ANSWERS[api])
      assert.equal(seen[0].body, WRITTEN[api].replace('asked', 'sent'))
      assert.equal(seen[0].url, api === 'gemini' ? '/v1/models/sent:generateContent' : `/v1/${api}`)
      assert.match(seen[0].headers[KEY_HEADERS[api]], /real$/)
      assert.doesNotMatch(JSON.stringify(seen[0].headers), /sdk-key/)
    })

    test('it is retried, and it fails over, plain and streamed', async (t) => {
      for (const stream of [false, true]) {
        const alone = await speaking(t, [api])
        alone.a.script(503, { fault: 'error', after: 0 })
        assert.deepEqual([await textOf(api, ask(alone.client, { stream })), alone.seen('retry').length], ['a', 2])
        const { a, client } = await speaking(t, [api, api])
        a.script({ fault: 'error', after: 0 })
        assert.deepEqual([await textOf(api, ask(client, { stream })), a.stats.received], ['b', 1])
      }
    })

    test('a stream that ends early or holds an error ends in an error event, and counts as a failure', async (t) => {
      const { a, client } = await speaking(t, [api])
      for (const fault of ['end', 'cut', 'error']) {
        a.script({ fault, content: 'one two' })
        const events = eventsOf(await (await ask(client, { stream: true })).text())
        assert.ok(ERROR_SHAPES[api](events.at(-1)), JSON.stringify(events.at(-1)))
        assert.equal(events.filter(({ error }) => error).length, 1)
      }
      const { successes, failures } = client.getStatus().stats
      assert.deepEqual([successes, failures, a.stats.received], [0, 3, 3])
    })

    test('it waits in the queue, and is refused in its own shape when that is full', async (t) => {
      const first = held()
      const { a, client } = await speaking(t, [{ format: api, limits: { maxConcurrent: 1 } }], { queue: { maxSize: 1 } })
      a.set({ reply: first.reply })
      const calls = [ask(client)]
      await a.until((stats) => stats.received === 1)
      calls.push(ask(client))
      await until(() => client.getStatus().providers[0].queued === 1)
      const refused = await ask(client)
      assert.deepEqual([refused.status, refused.headers.get('x-breakwater-code')], [503, 'EQUEUEFULL'])
      assert.ok(ERROR_SHAPES[api](await refused.json()))
      first.release()
      assert.deepEqual(await Promise.all(calls.map((call) => textOf(api, call))), ['held', 'held'])
    })

    test('a slow call is hedged', async (t) => {
      const { a, client } = await speaking(t, [api, api], { hedge: { after: 20, budget: 1 } })
      a.script(HANG)
      assert.match(await textOf(api, ask(client)), /^[ab]$/)
      await a.until((stats) => stats.aborted === 1)
    })

    test('the cache and the fallback answer in its own shape, plain and streamed', async (t) => {
      for (const stream of [false, true]) {
        const options = { maxRetries: 0, fallback: 'Sorry', circuitBreaker: { cacheCapacity: 9 } }
        const { a, client } = await speaking(t, [api], options)
        await textOf(api, ask(client, { stream }))
        a.set({ outage: 503 })
        const cached = await ask(client, { stream })
        assert.deepEqual([cached.headers.get('x-breakwater-source'), await textOf(api, cached)], ['cache', 'a'])
        const other = await ask(client, { stream, options: { headers: { 'x-other': '1' } } })
        assert.equal(other.headers.get('content-type').startsWith('text/event-stream'), stream)
        assert.deepEqual([other.headers.get('x-breakwater-source'), await textOf(api, other)], ['fallback', 'Sorry'])
      }
    })

    test('its usage, cost and trace are recorded, plain and streamed', async (t) => {
      const traces = []
      const onEnd = (call) => traces.push(call)
      subscribe('llm-breakwater:call:end', onEnd)
      t.after(() => unsubscribe('llm-breakwater:call:end', onEnd))
      const { a, client } = await speaking(t, [{ format: api, price: { input: 1e6, output: 2e6 } }])
      a.set({ reply: { content: 'a', usage: { inputTokens: 10, outputTokens: 3 } } })
      for (const stream of [false, true]) await textOf(api, ask(client, { stream }))
      assert.deepEqual(client.getStatus().providers[0].usage, { inputTokens: 20, outputTokens: 6, cost: 32 })
      assert.deepEqual(
        traces.map(({ operation, model, stream, meta, attempts: [attempt] }) => [
          [operation, model, stream, meta.cost],
          [attempt.result, attempt.responseModel, attempt.inputTokens, attempt.outputTokens, attempt.finishReasons?.length],
        ]),
        [false, true].map((stream) => [
          ['chat', 'mock-model', stream, 16],
          ['success', 'mock-model', 10, 3, 1],
        ]),
      )
    })
  })
}

test("a fallback gets every format's turns as chat messages", async (t) => {
  const text = (type, words) => [{ type, text: words }]
  const parts = (words) => [{ text: words }]
  const requests = {
    responses: {
      instructions: 'Be brief',
      input: [
        { role: 'user', content: 'One' },
        { type: 'reasoning', summary: [], content: text('reasoning_text', 'Hm') },
        { type: 'message', role: 'assistant', content: text('output_text', 'Two') },
        { role: 'user', content: text('input_text', 'Three') },
      ],
    },
    messages: {
      system: text('text', 'Be brief'),
      messages: [
        { role: 'user', content: 'One' },
        { role: 'assistant', content: [{ type: 'thinking', thinking: 'Hm' }, ...text('text', 'Two')] },
        { role: 'user', content: text('text', 'Three') },
      ],
    },
    gemini: {
      systemInstruction: { parts: parts('Be brief') },
      contents: [{ parts: parts('One') }, { role: 'model', parts: [{ text: 'Hm', thought: true }, ...parts('Two')] }, { parts: parts('Three') }],
    },
  }
  const fallback = (_error, { model, messages }) => [model, ...messages.map(({ role, content }) => `${role}: ${content}`)].join('; ')
  for (const [api, request] of Object.entries(requests)) {
    const { client } = await speaking(t, [api], { fallback })
    client.openCircuit()
    const answer = await textOf(api, postThrough(client, api, { ...REQUESTS[api], ...request }))
    assert.equal(answer, 'mock-model; system: Be brief; user: One; assistant: Two; user: Three')
    assert.equal(await textOf(api, postThrough(client, api)), 'mock-model; user: Hi')
  }
})

test("Anthropic's version and beta headers reach Anthropic, and no one else", async (t) => {
  const { a, b, client } = await speaking(t, ['messages', 'chat'])
  const headers = { 'anthropic-beta': 'one-2026-01-01,two-2026-02-02' }
  a.script(503)
  assert.equal(await textOf('messages', postThrough(client, 'messages', undefined, { headers })), 'b')
  const sent = a.requests[0].headers
  assert.deepEqual([sent['anthropic-version'], sent['anthropic-beta']], ['2026-10-21', headers['anthropic-beta']])
  assert.doesNotMatch(Object.keys(b.requests[0].headers).join(), /anthropic/)
})

test("a stream's events pass with their names, unknown ones too", async (t) => {
  const event = (type, fields) => `event: ${type}\ndata: ${JSON.stringify({ type, ...fields })}\n\n`
  const raw = [
    event('message_start', { message: { id: 'm', content: [], usage: { input_tokens: 1 } } }),
    event('future_event', { value: 1 }),
    event('content_block_start', { index: 0, content_block: { type: 'thinking', thinking: '' } }),
    event('content_block_delta', { index: 0, delta: { type: 'signature_delta', signature: 's' } }),
    event('content_block_stop', { index: 0 }),
    event('message_delta', { delta: { stop_reason: 'end_turn' }, usage: { output_tokens: 1 } }),
    event('message_stop'),
  ]
  const { a, client } = await speaking(t, ['messages'])
  a.script({ raw })
  assert.equal(await (await postThrough(client, 'messages', undefined, { stream: true })).text(), raw.join(''))
})

test('an overloaded_error in a stream keeps its type', async (t) => {
  const { a, client } = await speaking(t, ['messages'])
  a.script({ fault: 'error', content: 'one two' })
  const body = await (await postThrough(client, 'messages', undefined, { stream: true })).text()
  assert.match(body, /event: error\ndata: .*"overloaded_error".*\n\n$/)
})

test('marked prompts are cached, and what is read from the cache counts as input', async (t) => {
  const { a, client } = await speaking(t, ['messages'])
  a.set({ promptCache: true })
  const system = [{ type: 'text', text: 'four'.repeat(2000), cache_control: { type: 'ephemeral' } }]
  const usageOf = async () => (await (await postThrough(client, 'messages', { ...REQUESTS.messages, system })).json()).usage
  assert.deepEqual([(await usageOf()).cache_creation_input_tokens, (await usageOf()).cache_read_input_tokens], [2000, 2000])
  assert.equal(client.getStatus().providers[0].usage.inputTokens, 4002)
})
