// What a mock remembers: stored Responses, its own signatures, and cached prompts.
import assert from 'node:assert/strict'
import { test } from 'node:test'
import { postTo } from './support/formats.mjs'
import { startMock } from './support/setup.mjs'

const user = (content) => ({ role: 'user', content })
const weather = { name: 'weather', arguments: { city: 'Oslo' } }
const LONG = 'four'.repeat(2000)

test('a response is continued, referred to and looked up, unless it was not stored', async (t) => {
  const mock = await startMock(t, { strict: true })
  const post = (fields) => postTo(mock, 'responses', { model: 'm', ...fields })
  mock.script({ toolCalls: [weather] })
  const { body: first } = await post({ input: 'Hi' })
  const [call] = first.output
  const result = { type: 'function_call_output', call_id: call.call_id, output: 'Rain' }
  assert.equal((await post({ previous_response_id: first.id, input: [result] })).status, 200)
  assert.equal((await post({ input: [{ type: 'item_reference', id: call.id }, result] })).status, 200)
  assert.deepEqual(mock.requests[1].toolResults, ['Rain'])
  assert.deepEqual(await (await fetch(`${mock.baseURL}/responses/${first.id}`)).json(), first)

  const { body: unstored } = await post({ input: 'Hi', store: false })
  const { body: refused } = await post({ previous_response_id: unstored.id, input: 'And?' })
  assert.equal(refused.error.code, 'previous_response_not_found')
  assert.equal((await fetch(`${mock.baseURL}/responses/${unstored.id}`)).status, 404)
})

test('only the latest responses stay stored', async (t) => {
  const mock = await startMock(t, { record: 2 })
  for (let count = 0; count < 3; count++) await postTo(mock, 'responses', { input: 'Hi' })
  const statusOf = async (id) => (await fetch(`${mock.baseURL}/responses/${id}`)).status
  assert.deepEqual([await statusOf('resp_1'), await statusOf('resp_2')], [404, 200])
})

const question = { role: 'user', parts: [{ text: 'Hi' }] }
const SECOND_TURNS = {
  messages: {
    first: { model: 'm', max_tokens: 9, messages: [user('Hi')] },
    next: ({ content }) => ({
      messages: [user('Hi'), { role: 'assistant', content }, user([{ type: 'tool_result', tool_use_id: content[1].id }])],
    }),
    refusal: /Invalid `signature`/,
  },
  responses: {
    first: { model: 'm', store: false, input: 'Hi' },
    next: ({ output }) => ({ input: [...output, { type: 'function_call_output', call_id: output[1].call_id, output: '' }] }),
    refusal: /encrypted content/,
  },
  gemini: {
    first: { contents: [question] },
    next: ({ candidates: [{ content }] }) => ({
      contents: [question, content, { role: 'user', parts: [{ functionResponse: { name: 'weather', response: {} } }] }],
    }),
    refusal: /Corrupted thought signature/,
  },
}

for (const [api, { first, next, refusal }] of Object.entries(SECOND_TURNS)) {
  test(`${api}: a strict mock takes its own reasoning back, and no other's`, async (t) => {
    const [own, other] = [await startMock(t, { strict: true, thinking: true }), await startMock(t, { strict: true })]
    own.script({ toolCalls: [weather] })
    const request = { ...first, ...next((await postTo(own, api, first)).body) }
    assert.equal((await postTo(own, api, request)).status, 200)
    assert.match((await postTo(other, api, request)).body.error.message, refusal)
  })
}

test('from Claude 5.5 on, thinking is bound to what came before it', async (t) => {
  const mock = await startMock(t, { strict: true, thinking: true })
  const { first, next } = SECOND_TURNS.messages
  mock.script({ toolCalls: [weather] })
  const request = { ...first, ...next((await postTo(mock, 'messages', first)).body) }
  const statusOf = async (fields) => (await postTo(mock, 'messages', { ...request, ...fields })).status
  assert.equal(await statusOf({ model: 'claude-opus-5-5' }), 200)
  assert.equal(await statusOf({ model: 'claude-opus-5', system: 'New' }), 200)
  assert.equal(await statusOf({ model: 'claude-opus-5-5', system: 'New' }), 400)
})

test('Messages caches a long prefix where it is marked, for one model', async (t) => {
  const mock = await startMock(t, { promptCache: true })
  const marked = (text) => [{ type: 'text', text, cache_control: { type: 'ephemeral' } }]
  async function usageOf(system, model = 'm') {
    const { usage } = (await postTo(mock, 'messages', { model, system, messages: [user('Why?')] })).body
    return [usage.input_tokens, usage.cache_creation_input_tokens, usage.cache_read_input_tokens]
  }
  assert.deepEqual(await usageOf(marked(LONG)), [1, 2000, 0])
  assert.deepEqual(await usageOf(marked(LONG)), [1, 0, 2000])
  assert.deepEqual(await usageOf(LONG), [2001, 0, 0])
  assert.deepEqual(await usageOf(marked(LONG), 'other'), [1, 2000, 0])
  assert.deepEqual(await usageOf(marked('tiny')), [2, 0, 0])
})

test('the other APIs cache without marks', async (t) => {
  const mock = await startMock(t, { promptCache: true })
  const parts = (text) => ({ parts: [{ text }] })
  for (const [api, requestFor, cachedOf] of [
    ['chat', (text) => ({ messages: [user(LONG), user(text)] }), ({ usage }) => usage.prompt_tokens_details?.cached_tokens],
    ['responses', (input) => ({ instructions: LONG, input }), ({ usage }) => usage.input_tokens_details.cached_tokens],
    ['gemini', (text) => ({ contents: [parts(LONG), parts(text)] }), (body) => body.usageMetadata.cachedContentTokenCount],
  ]) {
    const cached = async (text) => cachedOf((await postTo(mock, api, requestFor(text))).body) ?? 0
    assert.deepEqual([await cached('One'), await cached('Two')], [0, 2000], api)
  }
})
