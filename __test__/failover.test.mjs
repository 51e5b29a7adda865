import assert from 'node:assert/strict'
import { test } from 'node:test'
import { ProtectedClient } from 'llm-breakwater'
import { HANG, failureOf, held, inTurn, messages, request, say, several, startMock, times, until } from './support/setup.mjs'

const TOO_LONG = { status: 400, error: { code: 'context_length_exceeded' } }

test('a provider that cannot answer is left at once, with no backoff', async (t) => {
  const faults = [503, 429, 401, 402, 404, TOO_LONG, { fault: 'cut' }, { body: '<html>' }, { redirect: '/elsewhere' }]
  for (const outage of faults) {
    const { client, a, details } = await several(t, { baseDelay: 600_000 })
    a.set({ outage })
    const { meta } = await client.chatCompletion(request)
    assert.deepEqual([outage, meta.provider, meta.model], [outage, 'b', 'model-b'])
    const [{ from, to, error }] = details('failover')
    assert.deepEqual([from, to, error.provider, client.getStatus().stats.failovers], ['a', 'b', 'a', 1])
  }
})

test("a caller's mistake goes to one other provider, and a backup's 400 does not hide an outage", async (t) => {
  const { client, a, b, c, received } = await several(t, { maxRetries: 0 }, [{}, {}, {}])
  a.script(400, 503, 503)
  b.set({ outage: 400 })
  c.script('c', 500)
  assert.deepEqual(await inTurn(client, 2), ['EBADREQUEST', 'c'])
  const { provider, statusCode, attempts, errors } = await failureOf(client.chatCompletion(request))
  assert.deepEqual([provider, statusCode, attempts, received()], ['a', 503, 3, [3, 3, 2]])
  assert.deepEqual(errors.map((each) => `${each.provider} ${each.statusCode}`), ['a 503', 'b 400', 'c 500'])
})

test('maxRetries counts attempts beyond the first round of providers', async (t) => {
  const { client, a, b, received } = await several(t, { maxRetries: 2 })
  for (const mock of [a, b]) mock.set({ outage: 503 })
  await assert.rejects(client.chatCompletion(request), { name: 'RetryExhaustedError', attempts: 4 })
  assert.deepEqual(received(), [2, 2])
})

test('each strategy leaves a failing provider at its own moment', async (t) => {
  const cases = [
    ['failover_on_error', ['b', 'b', 'b'], 2],
    ['failover_after_retry', ['b', 'b', 'b'], 6],
    ['circuit_breaker', ['EUPSTREAM', 'b', 'b'], 6],
  ]
  for (const [strategy, outcomes, sentToA] of cases) {
    const circuitBreaker = { failureThreshold: 2, resetTimeout: 60_000 }
    const { client, a } = await several(t, { strategy, maxRetries: 2, circuitBreaker })
    a.set({ outage: 503 })
    assert.deepEqual([strategy, await inTurn(client, 3), a.stats.received], [strategy, outcomes, sentToA])
  }
})

test('traffic leaves a dead provider, and returns by itself', async (t) => {
  for (const outage of [503, 401, 404]) {
    const { client, a } = await several(t, { circuitBreaker: { failureThreshold: 2, resetTimeout: 200 } })
    const states = []
    client.on('open', ({ provider }) => states.push(provider, client.getStatus().state))
    a.script(outage, outage)
    assert.deepEqual([await inTurn(client, 2), states], [['b', 'b'], ['a', 'closed']])
    await until(() => client.getBestProvider().name === 'a')
    assert.deepEqual(await inTurn(client, 2), ['a', 'a'])
  }
})

test("one provider's key, headers, body and model never reach another", async (t) => {
  const entries = [{ headers: { 'x-org': 'org-a' }, body: { user: 'shopper-a' } }, { api: 'anthropic' }, {}]
  const { client, a, b, c } = await several(t, {}, entries)
  for (const mock of [a, b]) mock.set({ outage: 503 })
  await client.chatCompletion(request, { headers: { 'x-trace': 'shared' } })
  const marks = [a.apiKey, 'model-a', 'org-a', 'shopper-a', b.apiKey, 'model-b', 'anthropic-version', c.apiKey, 'shared']
  const found = [a, b, c].map(({ requests }) => marks.map((mark) => +JSON.stringify(requests).includes(mark)).join(''))
  assert.deepEqual(found, ['111100001', '000011101', '000000011'])
})

test("a credential in a call's headers needs a single provider", async (t) => {
  const { client, b, received } = await several(t)
  for (const name of ['Authorization', 'x-api-key', 'api-key'])
    await assert.rejects(client.chatCompletion(request, { headers: { [name]: 'mine' } }), { code: 'EINVALID' })
  await client.chatCompletion(request, { headers: { authorization: 'Bearer mine' }, providers: ['b'] })
  assert.deepEqual([received(), b.requests[0].headers.authorization], [[0, 1], 'Bearer mine'])
})

test("a call's model or providers choose where it starts", async (t) => {
  const { client, b, c } = await several(t, { maxRetries: 0 }, [{}, {}, { model: undefined }])
  const ask = (model, providers) => client.chatCompletion(messages, model, { providers }).catch(({ code }) => code)
  assert.deepEqual([await ask(), await ask('model-b'), await ask('new'), c.requests[0].body.model], ['a', 'b', 'c', 'new'])
  assert.deepEqual([await ask(undefined, ['b', 'a']), await ask('new', ['a', 'b'])], ['b', 'EINVALID'])
  b.set({ outage: 503 })
  assert.deepEqual([await ask('model-b'), await ask('model-b', ['b', 'c']), await ask(undefined, ['b'])], ['a', 'c', 'EUPSTREAM'])
})

test('a name defaults to the model, else the host, and repeats are numbered', async (t) => {
  const { baseURL } = await startMock(t)
  const providers = [{ model: 'm' }, { model: 'm' }, {}, { name: 'mine' }].map((entry) => ({ baseURL, ...entry }))
  const names = new ProtectedClient({ providers }).getStatus().providers.map(({ name }) => name.replace(/:\d+/, ''))
  assert.deepEqual(names, ['m', 'm#2', '127.0.0.1', 'mine'])
})

test('embeddings fail over only to the same model', async (t) => {
  const { client, a, received } = await several(t, {}, [{}, {}, { model: 'model-a' }])
  a.set({ outage: 503 })
  assert.deepEqual([(await client.embeddings({ input: 'x' })).meta.provider, received()], ['c', [1, 0, 1]])
})

test('only what a limit would delay spills to the next provider', async (t) => {
  const { client, a, received } = await several(t, {}, [{ limits: { maxConcurrent: 2 } }, {}])
  const { reply, release } = held()
  a.set({ reply })
  const calls = times(5, () => client.chatCompletion(messages))
  assert.deepEqual(await Promise.all(calls.slice(2)), ['b', 'b', 'b'])
  release()
  await Promise.all(calls)
  assert.deepEqual([await inTurn(client, 1), received()], [['held'], [3, 3]])
})

test('a cold start is no reason to spill', async (t) => {
  const { client, received } = await several(t)
  await Promise.all(times(100, () => client.chatCompletion(messages)))
  assert.deepEqual(received(), [100, 0])
})

test('a paused provider gets nothing, and with all full the first to be free wins', async (t) => {
  const { client, a, b, c } = await several(t, {}, [{}, ...times(2, () => ({ limits: { maxConcurrent: 1 } }))])
  const [atB, atC] = [held(), held()]
  a.script({ status: 429, headers: { 'retry-after': '60' } })
  assert.deepEqual(await inTurn(client, 1), ['b'])
  b.set({ reply: atB.reply })
  c.set({ reply: atC.reply })
  const calls = times(3, () => client.chatCompletion(messages))
  await c.until(({ inFlight }) => inFlight === 1)
  atC.release('c')
  assert.equal(await calls[2], 'c')
  atB.release('b')
  assert.deepEqual([await Promise.all(calls), a.stats.received], [['b', 'c', 'c'], 1])
})

test("order: 'latency' prefers the fastest", async (t) => {
  const { client, a } = await several(t, { order: 'latency' })
  a.set({ latency: 500 })
  assert.deepEqual([await inTurn(client, 4), client.getBestProvider().name], [['a', 'b', 'b', 'b'], 'b'])
})

test('a provider that hangs is left at its timeout', async (t) => {
  const { client, a } = await several(t, { timeout: 500 })
  a.set({ outage: HANG })
  assert.deepEqual(await inTurn(client, 1), ['b'])
  await a.until(({ inFlight }) => inFlight === 0)
})

test('a request is adapted to each named provider that it reaches', async (t) => {
  const { client, a, b, c, d } = await several(t, {}, ['openai', 'deepseek', 'mistral', 'anthropic'].map((provider) => ({ provider })))
  for (const mock of [a, b, c]) mock.set({ outage: 503 })
  d.script({ content: 'Looking.', toolCalls: [{ name: 'track', arguments: '{"id":8}', id: 'toolu_1' }] })
  const call = { id: 'call:with/odd-id', type: 'function', function: { name: 'track', arguments: '{"id":7}' } }
  const history = [
    { role: 'developer', content: 'Be brief.' },
    ...say('Where is 7?'),
    { role: 'assistant', content: null, tool_calls: [call] },
    { role: 'tool', tool_call_id: call.id, content: 'Shipped' },
  ]
  const tools = [{ type: 'function', function: { name: 'track', parameters: { type: 'object', properties: {} } } }]
  const { choices, usage } = await client.chatCompletion({ messages: history, tools, max_tokens: 50 })

  const [openai, deepseek, mistral, anthropic] = [a, b, c, d].map(({ requests }) => requests[0].body)
  assert.deepEqual([openai.max_completion_tokens, openai.max_tokens, openai.messages[0].role], [50, undefined, 'developer'])
  assert.deepEqual([deepseek.max_tokens, deepseek.messages[0].role], [50, 'system'])
  assert.match(mistral.messages[3].tool_call_id, /^[a-z\d]{9}$/i)
  assert.equal(mistral.messages[2].tool_calls[0].id, mistral.messages[3].tool_call_id)
  assert.deepEqual([d.requests[0].path, d.requests[0].headers['x-api-key']], ['/v1/messages', d.apiKey])
  assert.match(JSON.stringify(anthropic.system), /Be brief/)
  const [use, result] = anthropic.messages.slice(1).map(({ content }) => content[0])
  assert.deepEqual([use.input, result.tool_use_id], [{ id: 7 }, use.id])
  const [{ message, finish_reason }] = choices
  assert.deepEqual([message.content, finish_reason, usage.prompt_tokens > 0], ['Looking.', 'tool_calls', true])
  assert.deepEqual(message.tool_calls[0].function, { name: 'track', arguments: '{"id":8}' })
})

test('a provider that cannot take a request is skipped, or the error says why', async (t) => {
  const { client, received } = await several(t, {}, [{ api: 'anthropic' }, {}])
  assert.equal((await client.chatCompletion({ messages, n: 2 })).meta.provider, 'b')
  const alone = client.chatCompletion({ messages, logit_bias: { 1: 5 } }, { providers: ['a'] })
  await assert.rejects(alone, { code: 'EINVALID', message: /logit_bias/ })
  assert.deepEqual(received(), [0, 1])
})

test("Anthropic's errors and limits are understood", async (t) => {
  const { client, a } = await several(t, { maxRetries: 0 }, [{ api: 'anthropic' }])
  a.set({ limits: { rpm: 6000 } })
  a.script(529, 401, { status: 400, error: { message: 'prompt is too long: 9 tokens > 8 maximum' } })
  assert.deepEqual(await inTurn(client, 4), ['EUPSTREAM', 'EAUTH', 'ECONTEXT', 'a'])
  assert.equal(client.getStatus().providers[0].limits.rpm, 6000)
})

test('a provider that fails one call in ten keeps the other nine, in the listed order', async (t) => {
  const { client, a, received, seen } = await several(t, { order: 'listed' })
  a.set({ outage: { status: 500, every: 10 }, latency: 2 })
  const answers = await inTurn(client, 100)
  assert.deepEqual([answers.filter((text) => text === 'b').length, received(), seen('open')], [10, [100, 10], []])
})

test('an answer with no text sends the short form to the backup, not to the fallback', async (t) => {
  const { client, a, b } = await several(t, { fallback: 'sorry' })
  a.set({ reply: '' })
  assert.equal(await client.chatCompletion(messages), 'b')
  b.set({ reply: '' })
  assert.equal(await client.chatCompletion(messages), 'sorry')
  assert.deepEqual([a.stats.received, b.stats.received], [2, 2])
})

test("a deadline that passes at the backup still lists the first provider's error", async (t) => {
  const { client, a, b } = await several(t, { deadline: 3000 })
  a.set({ outage: 503 })
  b.set({ outage: HANG })
  const { code, message, errors } = await failureOf(client.chatCompletion(messages))
  assert.deepEqual([code, errors.map((error) => error.code)], ['ETIMEDOUT', ['EUPSTREAM', 'ETIMEDOUT']])
  assert.match(message, /deadline of 3000 ms/)
})
