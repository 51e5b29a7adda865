// Quality, cost and truncation: what decides whether an answer is good enough, and what it took to get.
import assert from 'node:assert/strict'
import { test } from 'node:test'
import { inTurn, messages, request, say, several, single, times, warnings } from './support/setup.mjs'

const conversation = Object.freeze([
  { role: 'system', content: 'Be brief.' },
  ...times(40, (n) => ({ role: n % 2 ? 'assistant' : 'user', content: `${n} ${'word '.repeat(100)}` })),
  ...say('And now?'),
])

test('quality: true passes on an empty answer, or JSON or tool arguments that do not parse', async (t) => {
  const json = { messages, response_format: { type: 'json_object' } }
  const cases = [
    [request, ' ', 'b'],
    [json, '{"cut":', 'b'],
    [request, { toolCalls: [{ name: 'f', arguments: '{' }] }, 'b'],
    [request, { toolCalls: [{ name: 'f', arguments: '{}' }] }, 'a'],
    [request, '{"cut":', 'a'],
  ]
  for (const [asked, reply, provider] of cases) {
    const { client, a, b } = await several(t, { quality: true })
    a.script(reply)
    b.script('{}')
    const { meta } = await client.chatCompletion(asked)
    assert.deepEqual([meta.provider, meta.quality, client.getStatus().providers[0].failures], [provider, 1, 0])
  }
})

test('a poor answer goes up the list, never back; if none passes, the best is returned', async (t) => {
  const cases = [
    [['0.7'], '0.7'],
    [['0.6', '0.8', '0.7'], '0.7'],
    [['0.1', '0.5', '0.2'], '0.5'],
    [['0.1', 503, 400], '0.1'],
    [[503, '0.1', '0.2'], '0.2'],
  ]
  for (const [replies, expected] of cases) {
    const quality = async (content, completion) => Number(content) * completion.choices.length
    const { client, a, b, c, received } = await several(t, { quality, maxRetries: 0 }, [{}, { minQuality: 0.9 }, {}])
    replies.forEach((reply, index) => [a, b, c][index].script(reply))
    assert.deepEqual([await inTurn(client, 1), received()], [[expected], times(3, (n) => +(n < replies.length))])
  }
})

test('a scorer that throws or never returns loses no answer', async (t) => {
  const warned = warnings(t)
  for (const quality of [() => assert.fail(), () => undefined, () => new Promise(() => {})]) {
    const { client } = await several(t, { quality, deadline: 1000 })
    assert.deepEqual(await inTurn(client, 1), ['a'])
  }
  assert.equal(warned.length, 1)
})

test('cost counts every answer that was paid for', async (t) => {
  const entries = [{ price: { input: 1, output: 2 } }, { price: { input: 10, output: 20 } }]
  const { client, a, b } = await several(t, { quality: true }, entries)
  const tokens = { inputTokens: 2e6, outputTokens: 1e6 }
  a.script({ content: '', usage: tokens })
  b.script({ content: 'ok', usage: tokens })
  assert.equal((await client.chatCompletion(request)).meta.cost, 44)
  assert.deepEqual(client.getStatus().providers.map(({ usage }) => usage), [4, 40].map((cost) => ({ ...tokens, cost })))
})

test('truncate drops the oldest turns, before sending or after a refusal, and says how many', async (t) => {
  for (const [contextWindow, refusals] of [[2000, false], [undefined, true]]) {
    const { client, mock } = await single(t, { truncate: true, contextWindow, maxRetries: 0 }, { contextWindow: 2000 })
    const { meta } = await client.chatCompletion({ messages: conversation })
    const sent = mock.requests.at(-1).body.messages
    assert.deepEqual([meta.attempts > 1, sent.length], [refusals, conversation.length - meta.truncated])
    assert.deepEqual([sent[0], ...sent.slice(2)], [conversation[0], ...conversation.slice(meta.truncated + 2)])
    assert.match(sent[1].content, new RegExp(`^\\[${meta.truncated} earlier messages`))
    assert.equal((await client.chatCompletion(request)).meta.truncated, undefined)
    await assert.rejects(client.chatCompletion(say('word '.repeat(5000))), { code: 'ECONTEXT' })
  }
})

test('a conversation that is too long goes, whole, to a provider not known to be smaller', async (t) => {
  const { client, a, c, received } = await several(t, {}, [{ contextWindow: 2000 }, { contextWindow: 1000 }, {}])
  a.set({ contextWindow: 2000 })
  assert.equal(await client.chatCompletion(conversation), 'c')
  assert.deepEqual([received(), c.requests[0].body.messages], [[1, 0, 1], conversation])
})

test('what was cut for one provider is not missing at the next', async (t) => {
  const { client, a, b } = await several(t, { truncate: true }, [{ contextWindow: 2000 }, {}])
  a.set({ outage: 503 })
  const { meta } = await client.chatCompletion({ messages: conversation })
  assert.deepEqual([meta.truncated, b.requests[0].body.messages], [undefined, conversation])
})

test('truncate leaves room for the answer: its reserve, else the token cap', async (t) => {
  const dropped = async (truncate, max_tokens) => {
    const { client } = await single(t, { truncate, contextWindow: 2000 })
    return (await client.chatCompletion({ messages: conversation, max_tokens })).meta.truncated
  }
  const [few, many] = [await dropped({ reserve: 100 }), await dropped({ reserve: 1500 })]
  assert.ok(few < many, `${few} and ${many}`)
  assert.deepEqual([await dropped(true, 100), await dropped(true, 1500)], [few, many])
  assert.equal(await dropped({ reserve: 100 }, 1500), few)
  assert.equal(await dropped(true, 2000), await dropped(true, undefined))
})

test('thinking that a provider counts only in total_tokens is paid for as output', async (t) => {
  const usage = { prompt_tokens: 10, completion_tokens: 5, total_tokens: 115 }
  const body = { choices: [{ message: { role: 'assistant', content: 'yes' } }], usage }
  const { client } = await single(t, { price: { input: 1e6, output: 2e6 } }, { reply: { body } })
  const completion = await client.chatCompletion({ messages: conversation })
  assert.deepEqual([completion.meta.cost, completion.usage], [220, usage])
})
