// Answers in a shape of one provider's own, and requests that one model would refuse.
import assert from 'node:assert/strict'
import { test } from 'node:test'
import { ProtectedClient } from 'llm-breakwater'
import { collect } from './support/providers.mjs'
import { failureOf, messages, request, say, several, single, startMock } from './support/setup.mjs'

const streamOf = (...choices) => ({
  raw: [...choices.map((choice) => JSON.stringify({ choices: [{ index: 0, ...choice }] })), '[DONE]'].map(
    (data) => `data: ${data}\n\n`,
  ),
})
const streamed = { messages, stream: true }
const STOP = { delta: {}, finish_reason: 'stop' }
const textOf = async (stream) => (await collect(stream, (chunk) => chunk.choices[0]?.delta.content ?? '')).join('')

test('a stream that ends in network_error goes to the backup before any text, and is ESTREAM after', async (t) => {
  const { client, a } = await several(t)
  const broken = { delta: {}, finish_reason: 'network_error' }
  a.script(streamOf({ delta: { role: 'assistant' } }, broken), streamOf({ delta: { content: 'Half' } }, broken))
  assert.equal(await textOf(await client.chatCompletion(streamed)), 'b')
  assert.equal((await failureOf(textOf(await client.chatCompletion(streamed)))).code, 'ESTREAM')
})

test('a filtered 200 with no message is not retried, moved or held against the circuit', async (t) => {
  const { client, a, received, seen } = await several(t, { circuitBreaker: { failureThreshold: 1 } })
  a.set({ outage: { body: { choices: [{ index: 0, finish_reason: 'content_filter' }] } } })
  assert.equal((await failureOf(client.chatCompletion(messages))).code, 'EFILTERED')
  assert.deepEqual([received(), seen('open')], [[1, 0], []])
})

test('a rate limit as the first event of a stream is a rate limit', async (t) => {
  const { client, mock, seen } = await single(t, {}, { reply: 'fine' })
  mock.script({ headers: { 'retry-after-ms': 1 }, raw: ['data: {"error":{"type":"too_many_requests","code":"too_many_requests","message":"Later"}}\n\n'] })
  assert.deepEqual([await textOf(await client.chatCompletion(streamed)), seen('rateLimit')], ['fine', ['rateLimit']])
})

test('too few vectors are a failure', async (t) => {
  const { client, mock } = await single(t)
  mock.script({ body: { data: [{ index: 0, embedding: [1] }] } })
  const { data } = await client.embeddings({ input: ['one', 'two'] })
  assert.deepEqual([data.length, mock.stats.received], [2, 2])
})

test('an answer that its cap or a filter cut is not cached', async (t) => {
  for (const finishReason of ['length', 'content_filter']) {
    const { client, mock } = await single(t, { maxRetries: 0, circuitBreaker: { cacheCapacity: 5 } })
    mock.script({ content: 'Half', finishReason }, 503)
    await client.chatCompletion(request)
    assert.equal((await failureOf(client.chatCompletion(request))).code, 'EUPSTREAM')
  }
})

test('reasoning in pieces is joined, and any provider takes it in the next turn', async (t) => {
  const { client, mock } = await single(t)
  const detail = (fields) => ({ delta: { reasoning_details: [{ type: 'reasoning.text', index: 0, ...fields }] } })
  const thinking = (text) => ({ type: 'thinking', thinking: [{ type: 'text', text }] })
  const parts = ['Let me ', 'see'].map((text) => ({ delta: { content: [thinking(text)] } }))
  const answer = { delta: { content: 'Yes' } }
  mock.script(
    streamOf(detail({ text: 'Let me ' }), detail({ text: 'see' }), detail({ signature: 's' }), answer, STOP),
    streamOf(...parts, answer, STOP),
  )
  const turn = async () => (await (await client.chatCompletion(streamed)).finalCompletion()).choices[0].message
  const turns = [await turn(), await turn()]
  assert.deepEqual(turns[0].reasoning_details, [{ type: 'reasoning.text', index: 0, text: 'Let me see', signature: 's' }])
  assert.match(JSON.stringify(turns[1]), /Let me see/)

  const strict = await startMock(t, { strict: true, reply: 'taken' })
  for (const entry of [{}, { provider: 'openai' }, { api: 'anthropic' }, { api: 'responses' }]) {
    const next = new ProtectedClient({ ...strict.endpoint, ...entry })
    for (const earlier of turns) assert.equal(await next.chatCompletion([...messages, earlier, ...messages]), 'taken')
  }
})

test("the last piece of a tool's arguments under the next index belongs to the call before", async (t) => {
  const { client, mock } = await single(t)
  const piece = (call) => ({ delta: { tool_calls: [call] } })
  mock.script(
    streamOf(
      piece({ index: 0, id: 'c1', type: 'function', function: { name: 'find', arguments: '{"id":' } }),
      piece({ index: 1, function: { arguments: '7}' } }),
      { delta: {}, finish_reason: 'tool_calls' },
    ),
  )
  const { tool_calls } = (await (await client.chatCompletion(streamed)).finalCompletion()).choices[0].message
  assert.deepEqual(tool_calls, [{ id: 'c1', type: 'function', function: { name: 'find', arguments: '{"id":7}' } }])
})

test('usage inside a choice is counted', async (t) => {
  const { client, mock } = await single(t, { price: { input: 1e6, output: 1e6 } })
  mock.script(streamOf({ delta: { content: 'Yes' } }, { ...STOP, usage: { prompt_tokens: 70, completion_tokens: 7 } }))
  const stream = await client.chatCompletion(streamed)
  await stream.finalCompletion()
  assert.equal(stream.meta.cost, 77)
})

test('base64 in document_url or images does not count as text against a token limit', async (t) => {
  const { client } = await single(t, { limits: { tpm: 20_000 }, deadline: 5000 }, { reply: 'read' })
  const data = 'QUJD'.repeat(100_000)
  const document = say([{ type: 'document_url', document_url: `data:application/pdf;base64,${data}` }])
  for (const conversation of [document, [{ role: 'user', content: 'See', images: [data] }], messages]) {
    assert.equal(await client.chatCompletion(conversation), 'read')
  }
})

const tools = [{ type: 'function', function: { name: 'find', parameters: { type: 'object', properties: {} } } }]
const forced = { tools, tool_choice: 'required' }
const schema = { response_format: { type: 'json_schema', json_schema: { name: 'it', schema: { type: 'object' } } } }

test('each model gets a request in the API and with the settings that it takes', async (t) => {
  const mock = await startMock(t)
  for (const [provider, model, asked, api, sent] of [
    ['openai', 'gpt-5.4', { tools }, 'chat', {}],
    ['openai', 'gpt-5.4', { tools, reasoning_effort: 'none' }, 'responses', { reasoning: { effort: 'none' } }],
    ['openai', 'gpt-5.6', { tools, reasoning_effort: 'none' }, 'chat', { reasoning_effort: 'none' }],
    ['openai', 'gpt-5.1', { temperature: 0.2 }, 'chat', { temperature: 0.2 }],
    ['openai', 'gpt-5.1', { reasoning_effort: 'minimal' }, 'chat', { reasoning_effort: 'low' }],
    ['openai', 'gpt-4o-mini', { reasoning_effort: 'low' }, 'chat', { reasoning_effort: undefined }],
    ['openai', 'gpt-6', { presence_penalty: 1 }, 'chat', { presence_penalty: undefined }],
    ['groq', 'llama-3.3-70b-versatile', { reasoning_effort: 'low' }, 'chat', { reasoning_effort: undefined }],
    ['deepseek', 'deepseek-flash', forced, 'chat', { tool_choice: 'required', thinking: { type: 'disabled' } }],
    ['anthropic', 'claude-sonnet-4-6', { reasoning_effort: 'xhigh' }, 'messages', { output_config: { effort: 'max' } }],
  ]) {
    await new ProtectedClient({ ...mock.endpoint, provider, model }).chatCompletion({ messages, ...asked })
    const got = mock.requests.at(-1)
    assert.deepEqual([got.api, Object.keys(sent).map((name) => got.body[name])], [api, Object.values(sent)], model)
  }
})

test('a model that cannot do what is asked is not sent the request', async (t) => {
  const mock = await startMock(t)
  for (const [provider, model, asked] of [
    ['anthropic', 'claude-sonnet-5-5', forced],
    ['deepseek', 'deepseek-flash', schema],
    ['openai', 'gpt-6', { stop: ['END'] }],
  ]) {
    const client = new ProtectedClient({ ...mock.endpoint, provider, model })
    assert.equal((await failureOf(client.chatCompletion({ messages, ...asked }))).code, 'EINVALID', model)
  }
  assert.equal(mock.stats.received, 0)
})
