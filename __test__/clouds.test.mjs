// Azure, Bedrock and Vertex, and pools. __test__/sdks/clouds.test.mjs compares the requests with the clouds' own SDKs'.
import assert from 'node:assert/strict'
import { test } from 'node:test'
import { ProtectedClient } from 'llm-breakwater'
import { postThrough } from './support/formats.mjs'
import { failureOf, held, messages, request, several, startMock, times } from './support/setup.mjs'

const LOCATION = '/v1/projects/p/locations/eu'
const CLAUDE_ON_VERTEX = `${LOCATION}/publishers/anthropic/models/claude-sonnet-5`
const token = () => 'secret'

async function cloud(t, provider, options, mockOptions) {
  const mock = await startMock(t, { strict: true, ...mockOptions })
  const baseURL = new URL(mock.baseURL).origin + (provider === 'vertex' ? LOCATION : '')
  return { mock, client: new ProtectedClient({ provider, baseURL, apiKey: token, account: mock.apiKey, ...options }) }
}

for (const [provider, apiKey, model, path, header] of [
  ['azure', 'secret', 'gpt-4.1', '/openai/v1/chat/completions', 'api-key: secret'],
  ['azure', token, 'gpt-4.1', '/openai/v1/chat/completions', 'authorization: Bearer secret'],
  ['azure', 'eyJ.jwt', 'gpt-4.1', '/openai/v1/chat/completions', 'authorization: Bearer eyJ.jwt'],
  ['azure', 'secret', 'claude-sonnet-5', '/anthropic/v1/messages', 'x-api-key: secret'],
  ['bedrock', 'secret', 'openai.gpt-oss-120b', '/openai/v1/chat/completions', 'authorization: Bearer secret'],
  ['bedrock', token, 'anthropic.claude-sonnet-5', '/anthropic/v1/messages', 'authorization: Bearer secret'],
  ['vertex', token, 'google/gemini-3-pro', `${LOCATION}/endpoints/openapi/chat/completions`, 'authorization: Bearer secret'],
  ['vertex', token, 'claude-sonnet-5', `${CLAUDE_ON_VERTEX}:rawPredict`, 'authorization: Bearer secret'],
]) {
  test(`${provider} gets ${model} with ${header}, plain, streamed and as a probe`, async (t) => {
    const { mock, client } = await cloud(t, provider, { apiKey })
    assert.equal(await client.chatCompletion(messages, model), 'echo: hi')
    let text = ''
    for await (const chunk of await client.chatCompletion({ model, messages, stream: true })) text += chunk.choices[0].delta.content ?? ''
    assert.equal(text, 'echo: hi')
    assert.equal((await client.checkHealth())[0].health, 'healthy')

    assert.deepEqual(mock.requests.map((sent) => sent.path), [path, path.replace(':raw', ':streamRaw'), path])
    const keys = Object.entries(mock.requests[0].headers).filter(([name]) => /key|auth/.test(name))
    assert.deepEqual(keys.map((pair) => pair.join(': ')), [header])
  })
}

test('one entry serves Claude and other models, unless `api` is given', async (t) => {
  for (const [api, expected] of [[undefined, ['messages', 'chat', 'messages']], ['openai', ['chat', 'chat', 'chat']]]) {
    const { mock, client } = await cloud(t, 'bedrock', { api })
    for (const model of ['anthropic.claude-haiku-4-5', 'qwen', 'anthropic.claude-haiku-4-5']) await client.chatCompletion(messages, model)
    assert.deepEqual(mock.requests.map((sent) => sent.api), expected)
  }
})

test('a cloud is probed with a model that it maps, and else not at all', async (t) => {
  for (const [models, expected] of [[undefined, []], [{ any: 'claude-sonnet-5' }, [`${CLAUDE_ON_VERTEX}:rawPredict`]]]) {
    const { mock, client } = await cloud(t, 'vertex', { models })
    assert.equal((await client.checkHealth())[0].health, models ? 'healthy' : 'unknown')
    assert.deepEqual(mock.requests.map(({ path }) => path), expected)
  }
})

test('Responses go as they are where a cloud serves them, and else are translated', async (t) => {
  for (const [provider, model, api] of [['bedrock', 'openai.gpt-5', 'responses'], ['bedrock', 'anthropic.claude-sonnet-5', 'messages'], ['vertex', 'google/gemini-3-pro', 'chat']]) {
    const { mock, client } = await cloud(t, provider)
    const response = await (await postThrough(client, 'responses', { model, input: 'hi' })).json()
    assert.equal(response.output.at(-1).content[0].text, 'echo: hi')
    assert.deepEqual(mock.requests.map((sent) => sent.api), [api])
  }
})

test('Vertex gets the version of Messages in the body, and no model', async (t) => {
  const { mock, client } = await cloud(t, 'vertex')
  await client.chatCompletion(messages, 'claude-sonnet-5')
  const [{ body, headers }] = mock.requests
  assert.deepEqual([body.anthropic_version, body.model, headers['anthropic-version']], ['vertex-2023-10-16', undefined, undefined])
})

test("a call's own key replaces the operator's, whichever header each takes", async (t) => {
  const { mock, client } = await cloud(t, 'azure', { apiKey: 'operator', model: 'gpt-4.1' })
  await client.chatCompletion(request, { headers: { authorization: 'Bearer own' } })
  assert.doesNotMatch(JSON.stringify(mock.requests[0].headers), /operator/)
})

test("Azure's renewal period decides the window, whatever its reset says", async (t) => {
  const { mock, client } = await cloud(t, 'azure', { model: 'gpt-4.1' })
  const fields = { limit: 120, remaining: 119, renewalperiod: 60, reset: 500 }
  mock.script({ headers: Object.fromEntries(Object.entries(fields).map(([name, value]) => [`x-ratelimit-${name}-requests`, value])) })
  await client.chatCompletion(messages)
  assert.equal(client.getStatus().providers[0].limits.rpm, 120)
})

test("Bedrock's 424 is retried, and its errors keep their request id", async (t) => {
  const { mock, client } = await cloud(t, 'bedrock', { model: 'anthropic.claude-sonnet-5', baseDelay: 1 })
  const headers = { 'x-amzn-requestid': 'id-1', 'request-id': [] }
  mock.script(424, { status: 400, headers, body: { message: 'Input is too long for requested model.' } })
  const { code, attempts, requestId } = await failureOf(client.chatCompletion(messages))
  assert.deepEqual([code, attempts, requestId], ['ECONTEXT', 2, 'id-1'])
})

test('a given tpm reserves the cap until the answer has come, as Bedrock does', async (t) => {
  const { mock, client } = await cloud(t, 'bedrock', { model: 'anthropic.claude-sonnet-5', limits: { tpm: 60_000 } })
  const { reply, release } = held()
  mock.set({ reply })
  const call = (maxWait) => client.chatCompletion({ messages, max_tokens: 40_000 }, { maxWait })
  const first = call()
  await mock.until(({ received }) => received === 1)
  assert.equal((await failureOf(call(0))).waitedFor, 'givenTokens')
  release()
  await first
  await call(5000)
})

test('a cloud says what it lacks, and a key in the environment goes to no other host', async (t) => {
  const refuses = (options, message) => assert.throws(() => new ProtectedClient(options), { name: 'TypeError', message })
  refuses({ provider: 'bedrock', apiKey: token }, /baseURL is missing: 'bedrock' needs https:\/\/bedrock-mantle/)
  refuses({ provider: 'vertex', apiKey: token, baseURL: 'https://aiplatform.googleapis.com' }, /the project and the location/)
  refuses({ provider: 'vertex', baseURL: `https://aiplatform.googleapis.com${LOCATION}` }, /apiKey is missing: give apiKey a function/)
  refuses({ baseURL: 'http://127.0.0.1', pool: 'eu' }, /pool belongs in the entries of providers/)

  const mock = await startMock(t)
  process.env.AZURE_OPENAI_API_KEY = 'from-the-environment'
  t.after(() => delete process.env.AZURE_OPENAI_API_KEY)
  await new ProtectedClient({ provider: 'azure', baseURL: mock.baseURL }).chatCompletion(messages, 'gpt-4.1')
  assert.doesNotMatch(JSON.stringify(mock.requests[0].headers), /from-the-environment/)
})

test('a batch uses its whole pool, outlives a member, and never reaches the backup', async (t) => {
  const { client, a, b, c, d, seen } = await several(t, {}, [{ pool: 'eu' }, { pool: 'eu' }, { pool: 'eu' }, {}])
  a.script('a', 'a')
  a.set({ outage: 503 })
  const errors = []
  for await (const { error } of client.batch(times(60, () => request))) errors.push(error)
  assert.deepEqual(errors, times(60, () => undefined))
  assert.deepEqual([a.stats.served, b.stats.served > 0, c.stats.served > 0, d.stats.received], [2, true, true, 0])
  assert.deepEqual(seen('failover'), [])
})
