// Replies whose status misleads, and requests that a provider takes once they are mended.
import assert from 'node:assert/strict'
import { test } from 'node:test'
import { REQUESTS, postThrough, speaking } from './support/formats.mjs'
import { failureOf, inTurn, messages, request, say, several, single, times } from './support/setup.mjs'

const refusal = (status, message, more) => ({ status, body: { error: { message, ...more } } })
const minimax = (code, words) => ({ body: { choices: null, base_resp: { status_code: code, status_msg: words } } })
const NO_CREDIT = 'You exceeded your current quota, please check your plan and billing details.'
const TOO_DEAR = refusal(402, 'This request requires more credits, or fewer max_tokens. You can only afford 900.')
const BAD_TOOL_CALL = refusal(400, 'Tool call validation failed', { code: 'tool_use_failed' })

for (const [name, reply, code] of [
  ['a spending cap', refusal(429, 'Your project has exceeded its monthly spending cap.'), 'EQUOTA'],
  ['a suspended account', refusal(429, 'Your account is suspended due to insufficient balance'), 'EQUOTA'],
  ['a 403 for no credit', { status: 403, body: { error: 'You have run out of credits' } }, 'EQUOTA'],
  ['arrears', refusal(400, 'Access denied', { code: 'Arrearage' }), 'EQUOTA'],
  ['no credit inside a 200', minimax(1008, 'insufficient balance'), 'EQUOTA'],
  ['a 400 for a wrong key', { status: 400, body: { error: 'Incorrect API key provided.' } }, 'EAUTH'],
]) {
  test(`${name} is ${code} after one request`, async (t) => {
    const { client, mock } = await single(t, {}, { outage: reply })
    const error = await failureOf(client.chatCompletion(messages))
    assert.deepEqual([error.code, mock.stats.received], [code, 1])
  })
}

for (const [name, reply] of [
  ['an allocated quota', refusal(429, 'Allocated quota exceeded', { code: 'insufficient_quota' })],
  [
    'a link to the token limit',
    refusal(429, `${NO_CREDIT} See https://help.aliyun.com/error-code#token-limit`, { code: 'insufficient_quota' }),
  ],
  ['a rate limit inside a 200', minimax(1002, 'rate limit exceeded')],
]) {
  test(`${name} is waited out, and does not end a batch`, async (t) => {
    const { client, mock, seen } = await single(t)
    mock.script({ ...reply, headers: { 'retry-after-ms': 1 } })
    assert.deepEqual(await outcomesOfBatch(client, 3), ['ok', 'ok', 'ok'])
    assert.deepEqual(seen('rateLimit'), ['rateLimit'])
  })
}

async function outcomesOfBatch(client, count) {
  const outcomes = []
  for await (const item of client.batch(times(count, (index) => ({ messages: say(`item ${index}`) })))) {
    outcomes[item.index] = item.error?.code ?? 'ok'
  }
  return outcomes
}

test("an error inside a 200 keeps the provider's words", async (t) => {
  const { client } = await single(t, { maxRetries: 0 }, { outage: minimax(1002, 'rate limit exceeded') })
  const error = await failureOf(client.chatCompletion(messages))
  assert.equal(error.code, 'ERATELIMIT')
  assert.match(error.message, /rate limit exceeded/)
})

for (const [name, reply, code] of [
  ['costs more than is left', TOO_DEAR, 'EBADREQUEST'],
  ['always draws a malformed tool call', BAD_TOOL_CALL, 'EUPSTREAM'],
]) {
  test(`a request that ${name} fails alone`, async (t) => {
    const { client, mock, seen } = await single(t, { maxRetries: 1, circuitBreaker: { failureThreshold: 2 } })
    mock.set({ reply: ({ prompt }) => (prompt === 'hi' || prompt === 'item 1' ? reply : 'fine') })
    assert.deepEqual(await inTurn(client, 3), [code, code, code])
    assert.deepEqual(await outcomesOfBatch(client, 3), ['ok', code, 'ok'])
    assert.deepEqual(seen('open'), [])
  })
}

for (const [name, reply] of [
  ['a degraded function', { status: 400, body: { detail: "Function id 'f': DEGRADED function cannot be invoked" } }],
  ['a 424', { status: 424, body: { message: 'Try your request again.' } }],
  ['a malformed tool call', BAD_TOOL_CALL],
  ['a 409', 409],
  ['a 400 with x-should-retry: true', { status: 400, headers: { 'x-should-retry': 'true' } }],
]) {
  test(`${name} is retried, or fails over`, async (t) => {
    const alone = await single(t, {}, { reply: 'fine' })
    alone.mock.script(reply)
    assert.deepEqual([await alone.client.chatCompletion(messages), alone.seen('retry')], ['fine', ['retry']])
    const { client, a } = await several(t)
    a.script(reply)
    assert.equal(await client.chatCompletion(messages), 'b')
  })
}

test('x-should-retry: false stops the retries there, but not failover', async (t) => {
  const { client, a, b, received } = await several(t)
  a.set({ outage: { status: 503, headers: { 'x-should-retry': 'false' } } })
  b.script(503, 503)
  assert.equal(await client.chatCompletion(messages), 'b')
  assert.deepEqual(received(), [1, 3])
})

test('each wording of "too long" is ECONTEXT, which truncate mends', async (t) => {
  const long = times(21, (index) => ({ role: index % 2 ? 'assistant' : 'user', content: 'word '.repeat(400) }))
  for (const reply of [
    refusal(400, 'Range of input length should be [1, 6000]'),
    refusal(400, 'Prompt exceeds max length'),
    refusal(400, 'prompt too long; exceeded max context length by 900 tokens'),
    refusal(400, 'No.', { type: 'too_many_prompt_tokens' }),
  ]) {
    const plain = await single(t, {}, { outage: reply })
    assert.equal((await failureOf(plain.client.chatCompletion(long))).code, 'ECONTEXT')
    const { client, mock } = await single(t, { truncate: true }, { reply: 'fine' })
    mock.script(reply)
    assert.equal(await client.chatCompletion(long), 'fine')
    assert.ok(mock.requests[1].body.messages.length < long.length)
  }
})

test("Cloudflare's challenge is an outage, so the fallback answers", async (t) => {
  const outage = { status: 403, headers: { 'cf-mitigated': 'challenge' }, body: '<html>Wait</html>' }
  const { client } = await single(t, { maxRetries: 0, fallback: (error) => error.code }, { outage })
  assert.equal(await client.chatCompletion(messages), 'EUPSTREAM')
})

test('a 4xx gets a second opinion, and counts against no circuit', async (t) => {
  const { client, a, seen, details } = await several(t, { circuitBreaker: { failureThreshold: 2 } })
  a.set({ outage: refusal(400, 'A wording that nobody has seen') })
  assert.deepEqual(await inTurn(client, 3), ['b', 'b', 'b'])
  assert.deepEqual(seen('failover', 'open', 'retry'), ['failover', 'failover', 'failover'])
  assert.deepEqual([details('failover')[0].from, details('failover')[0].to], ['a', 'b'])
})

test("a second refusal or an outage ends it, with the first provider's error", async (t) => {
  const { client, a, b, received } = await several(t, { fallback: 'stand-in' }, [{}, {}, {}])
  a.set({ outage: refusal(400, 'First') })
  b.script(refusal(422, 'Second'), 503)
  for (const calls of [1, 2]) {
    const error = await failureOf(client.chatCompletion(messages))
    assert.deepEqual([error.code, error.provider, received()], ['EBADREQUEST', 'a', [calls, calls, 0]])
  }
})

test('there is no second opinion on a 451, on talk of policy, or in a batch', async (t) => {
  const { client, a, received } = await several(t)
  a.script(451, refusal(400, 'Against our policy'), refusal(400, 'Stopped for safety'), refusal(400, 'See guardrail 7'))
  assert.deepEqual(await inTurn(client, 4), times(4, () => 'EBADREQUEST'))
  a.script(400)
  assert.deepEqual(await outcomesOfBatch(client, 1), ['EBADREQUEST'])
  assert.deepEqual(received(), [5, 0])
})

/** Refuses the first of these fields that a request has. */
const refusing =
  (...fields) =>
  ({ body }) => {
    const field = fields.find((name) => name in body)
    return field ? refusal(400, `Unsupported parameter: '${field}'`) : 'mended'
  }

test('a backup gets the request without the tuning that it refuses, at no retry, and that is remembered', async (t) => {
  const { client, a, b, seen } = await several(t, { maxRetries: 0 })
  a.set({ outage: 503 })
  b.set({ reply: refusing('temperature', 'seed') })
  for (const requests of [3, 4]) {
    const { meta } = await client.chatCompletion({ messages, temperature: 0.2, seed: 1, top_p: 0.9 })
    assert.deepEqual([meta.provider, meta.omitted, b.stats.received], ['b', ['seed', 'temperature'], requests])
    assert.equal(b.requests.at(-1).body.top_p, 0.9)
  }
  assert.equal((await client.chatCompletion(request)).meta.omitted, undefined)
  assert.deepEqual(seen('retry'), [])

  const error = await failureOf(client.chatCompletion({ messages, temperature: 0.2 }, { providers: ['b'] }))
  assert.match(error.message, /'temperature'/, 'as the first provider, it gets what the caller wrote')
})

test('what the client added may go at the first provider too', async (t) => {
  const { client, mock } = await single(t, { provider: 'openai' }, { reply: refusing('stream_options') })
  const stream = await client.chatCompletion({ messages, stream: true })
  let text = ''
  for await (const chunk of stream) text += chunk.choices[0]?.delta.content ?? ''
  assert.deepEqual([text, stream.meta.omitted, mock.stats.received], ['mended', ['stream_options'], 2])
})

test('a stop sequence never goes: that provider is skipped', async (t) => {
  const { client, a, b, c, received } = await several(t, {}, [{}, {}, {}])
  a.script(503)
  b.set({ reply: refusing('stop') })
  const { meta } = await client.chatCompletion({ messages, stop: ['END'] })
  assert.deepEqual([meta.provider, received(), c.requests[0].body.stop], ['c', [1, 1, 1], ['END']])
})

test('a repair that did not help is not remembered', async (t) => {
  const { client, a, b } = await several(t, { maxRetries: 0 })
  a.set({ outage: 503 })
  b.script(refusal(400, "Unsupported parameter: 'temperature'"), refusal(400, "Unsupported parameter: 'temperature'"))
  await failureOf(client.chatCompletion({ messages, temperature: 0.2 }))
  await client.chatCompletion({ messages, temperature: 0.2 })
  assert.deepEqual(b.requests.map(({ body }) => body.temperature), [0.2, undefined, 0.2])
})

test("a backup's 400 for reasoning_content, and for oneOf at the top of a schema, is mended", async (t) => {
  const { client, a, b } = await several(t)
  a.set({ outage: 503 })
  b.set({
    reply: ({ body }) => {
      if ('reasoning_content' in body.messages[1]) return refusal(400, 'messages.1.reasoning_content is unsupported')
      if ('oneOf' in body.tools[0].function.parameters) return refusal(400, 'A schema has no oneOf at the top level')
      return 'mended'
    },
  })
  const oneOf = ['id', 'email'].map((name) => ({ type: 'object', properties: { [name]: { type: 'string' } } }))
  const { meta } = await client.chatCompletion({
    messages: [...messages, { role: 'assistant', content: 'Hello', reasoning_content: 'Hm' }, ...messages],
    tools: [{ type: 'function', function: { name: 'find', parameters: { oneOf } } }],
  })
  assert.deepEqual([meta.provider, meta.omitted], ['b', ['oneOf', 'reasoning_content']])
  assert.deepEqual(Object.keys(b.requests.at(-1).body.tools[0].function.parameters.properties), ['id', 'email'])
})

test('an empty turn goes at the first provider, and in a batch', async (t) => {
  const reply = ({ body }) => (body.messages.length > 2 ? refusal(400, 'messages.1: must not be empty') : 'mended')
  const { client } = await single(t, {}, { reply })
  const history = [...messages, { role: 'assistant', content: '' }, ...messages]
  const errors = []
  for await (const item of client.batch([{ messages: history }])) errors.push(item.error)
  assert.deepEqual(errors, [undefined])
  assert.deepEqual((await client.chatCompletion({ messages: history })).meta.omitted, ['empty messages'])
})

test("an error keeps a tool's name, and hides the key and short quotes", async (t) => {
  const { client, mock } = await single(t)
  mock.script(refusal(400, `Invalid schema for function 'get_weather': got 'Oslo' from ${mock.apiKey}`))
  const tools = [{ type: 'function', function: { name: 'get_weather' } }]
  const error = await failureOf(client.chatCompletion({ messages: say('Use get_weather for Oslo'), tools }))
  assert.match(error.message, /Invalid schema for function 'get_weather': got '\[redacted\]' from \[redacted\]$/)
})

test('an error hides the earlier turns that a request only names', async (t) => {
  const { a, client } = await speaking(t, ['responses'])
  const respond = (fields) => postThrough(client, 'responses', { ...REQUESTS.responses, ...fields })
  a.script('Your code is opal', refusal(400, "Cannot take 'hunter2' or 'opal'"))
  const { id } = await (await respond({ input: 'My login is hunter2' })).json()
  const { error } = await (await respond({ input: 'And?', previous_response_id: id })).json()
  assert.match(error.message, /Cannot take '\[redacted\]' or '\[redacted\]'/)
})
