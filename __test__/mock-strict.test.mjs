import assert from 'node:assert/strict'
import { test } from 'node:test'
import { REQUESTS, postTo } from './support/formats.mjs'
import { startMock } from './support/setup.mjs'

const user = (content) => ({ role: 'user', content })
const assistant = (content, more) => ({ role: 'assistant', content, ...more })
const union = { type: 'object', oneOf: [{ required: ['a'] }] }
const chatCall = (id) => assistant(null, { tool_calls: [{ id, type: 'function', function: { name: 'f', arguments: '{}' } }] })
const chatTool = (fields) => ({ tools: [{ type: 'function', function: { name: 'f', ...fields } }] })
const call = { type: 'function_call', call_id: 'a', name: 'f', arguments: '{}' }
const toolUse = (id) => assistant([{ type: 'tool_use', id, name: 'f', input: {} }])
const toolResult = { type: 'tool_result', tool_use_id: 'a' }
const text = { type: 'text', text: 'Hi' }
const [question] = REQUESTS.gemini.contents
const geminiCall = { role: 'model', parts: [{ functionCall: { name: 'f', args: {} } }] }
const geminiResult = { role: 'user', parts: [{ functionResponse: { name: 'f', response: {} } }] }

const REFUSED = {
  chat: [
    [{ thinking: {} }, /Unknown parameter: 'thinking'/],
    [{ messages: [user([{ ...text, cache_control: {} }])] }, /content\[0\].cache_control/],
    [{ messages: [user([{ type: 'input_text', text: 'Hi' }])] }, /Invalid value: 'input_text'/],
    [{ messages: [{ role: 'tool', tool_call_id: 'a', content: '' }] }, /must be a response to a preceding/],
    [{ messages: [chatCall('a'), user('Hi')] }, /did not have response messages: a/],
    [{ messages: [chatCall('a'.repeat(41))] }, /maximum length 40/],
    [{ messages: [assistant(null)] }, /Missing required parameter/],
    [{ messages: [null] }, /Missing required parameter/],
    [{ messages: [user([null])] }, /malformed/],
    [{ tool_choice: 'auto' }, /only allowed when 'tools'/],
    [chatTool({ parameters: union }), /top level/],
    [chatTool({ strict: true, parameters: { type: 'object' } }), /additionalProperties/],
    [{ model: 'gpt-5', max_tokens: 9 }, /Use 'max_completion_tokens'/],
    [{ model: 'gpt-5.6', ...chatTool() }, /use \/v1\/responses/],
    [{ stream_options: {} }, /only allowed when 'stream'/],
  ],
  responses: [
    [{ max_tokens: 9 }, /Unknown parameter/],
    [{ max_output_tokens: 15 }, /below minimum/],
    [{ input: [{ type: 'item_reference', id: 'msg_1' }] }, /Item with id 'msg_1' not found/],
    [{ input: [{ type: 'reasoning', id: 'rs_1', summary: [] }] }, /Item with id 'rs_1' not found/],
    [{ input: [{ type: 'function_call_output', call_id: 'a', output: '' }] }, /No tool call found/],
    [{ input: [call] }, /No tool output found/],
    [{ input: [{ ...call, id: 'toolu_1' }] }, /begins with 'fc'/],
    [{ input: [assistant([{ type: 'input_text', text: 'Hi' }])] }, /Invalid value: 'input_text'/],
    [{ input: [assistant('a', { id: 'msg_1' }), assistant('b', { id: 'msg_1' })] }, /Duplicate item/],
    [chatTool(), /Missing required parameter: 'tools\[0\].name'/],
  ],
  messages: [
    [{ max_tokens: undefined }, /max_tokens: Field required/],
    [{ stop: ['a'] }, /stop: Extra inputs/],
    [{ temperature: 0.5 }, /temperature: Extra inputs/],
    [{ messages: [{ role: 'system', content: 'Hi' }] }, /Unexpected role/],
    [{ messages: [user([{ type: 'text', text: '' }])] }, /must be non-empty/],
    [{ messages: [user('')] }, /non-empty content/],
    [{ messages: [user([toolResult])] }, /unexpected `tool_use_id`/],
    [{ messages: [user('Hi'), toolUse('a'), user([text, toolResult])] }, /without `tool_result`/],
    [{ messages: [user('Hi'), toolUse('a'), user([toolResult]), toolUse('a')] }, /must be unique/],
    [{ messages: [user('Hi'), toolUse('f:0')] }, /should match pattern/],
    [{ tools: [{ name: 'f', input_schema: union }] }, /top level/],
    [{ model: 'claude-sonnet-5-5', tool_choice: { type: 'any' } }, /not supported for this model/],
    [{ thinking: { type: 'enabled', budget_tokens: 2000 } }, /greater than `thinking.budget_tokens`/],
    [{ system: Array(5).fill({ ...text, cache_control: { type: 'ephemeral' } }) }, /Found 5/],
  ],
  gemini: [
    [{ stream: true }, /Unknown name "stream"/],
    [{ contents: [{ role: 'assistant', parts: [{ text: 'Hi' }] }] }, /valid role/],
    [{ contents: [question, geminiResult] }, /immediately after a function call/],
    [{ contents: [question, geminiCall, question] }, /number of function response parts/],
    [{ contents: [question, geminiCall, geminiResult] }, /missing a thought_signature/],
  ],
}

for (const [api, cases] of Object.entries(REFUSED)) {
  test(`${api}: a strict mock refuses what its provider would, and another mock does not`, async (t) => {
    const [strict, lenient] = [await startMock(t, { strict: true }), await startMock(t)]
    const post = (mock, fields) => postTo(mock, api, { ...REQUESTS[api], ...fields }, 'gemini-3-pro')
    strict.script('Kept for a good request')
    for (const [fields, message] of cases) {
      assert.match((await post(strict, fields)).body.error?.message ?? 'passed', message)
      assert.equal((await post(lenient, fields)).status, 200)
    }
    assert.match(JSON.stringify((await post(strict)).body), /Kept for a good request/)
  })
}

test('a stored item and its reasoning must come together', async (t) => {
  const mock = await startMock(t, { strict: true, thinking: true })
  const post = async (input) => (await postTo(mock, 'responses', { model: 'm', input })).body
  const [reasoning, message] = (await post('Hi')).output
  assert.match((await post([message, user('And?')])).error.message, /required 'reasoning' item/)
  assert.match((await post([reasoning, user('And?')])).error.message, /required following item/)
  assert.equal((await post([reasoning, message, user('And?')])).status, 'completed')
})

test('a host that lacks an API answers 404, and keeps its script for the others', async (t) => {
  const mock = await startMock(t, { apis: ['chat'] })
  mock.script(503)
  assert.equal((await postTo(mock, 'responses', REQUESTS.responses)).status, 404)
  assert.equal((await postTo(mock, 'chat', REQUESTS.chat)).status, 503)
  assert.throws(() => mock.set({ apis: ['claude'] }), /Unknown API "claude"/)
})
