import assert from 'node:assert/strict'
import { test } from 'node:test'
import { ProtectedClient } from 'llm-breakwater'
import { inChild } from './support/child.mjs'
import { failureOf, messages, request, single, startMock } from './support/setup.mjs'

const SECRET = 'sk-very-secret-0123456789'

test('a wrong or unknown option throws a TypeError that names it, and never shows the key', async (t) => {
  const { baseURL } = await startMock(t)
  const flat = (options) => ({ baseURL, apiKey: SECRET, ...options })
  const cases = [
    [SECRET, /\{ baseURL, apiKey \}/],
    [42, /options must be an object/],
    [{ apiKey: SECRET }, /apiKey needs a baseURL or a provider/],
    [{ baseUrl: baseURL, apiKey: SECRET }, /baseUrl; did you mean baseURL/],
    [{ baseURL, apikey: SECRET }, /apikey; did you mean apiKey/],
    [{ baseURL: SECRET, apiKey: baseURL }, /baseURL/],
    [{ baseURL: baseURL.replace('http', 'ftp') }, /baseURL/],
    [{ baseURL: undefined }, /baseURL is undefined/],
    [flat({ apiKey: undefined }), /apiKey/],
    [flat({ apiKey: ' \n' }), /apiKey/],
    [flat({ apiKey: `${SECRET}\nmore` }), /apiKey/],
    [flat({ apiKey: `"${SECRET}"` }), /apiKey starts with a quotation mark/],
    [flat({ apiKey: `Bearer ${SECRET}` }), /apiKey starts with 'Bearer'/],
    [flat({ temperature: 0 }), /temperature; it belongs in the request/],
    [flat({ rpm: 60 }), /rpm; a client takes limits/],
    [flat({ provider: 'ollama' }), /give only baseURL/],
    [flat({ headers: { 'api-key': undefined } }), /headers\.api-key is undefined/],
    [flat({ headers: { a: 5 } }), /headers\.a must be a string, got 5/],
    [flat({ maxRetry: 3 }), /maxRetry; did you mean maxRetries/],
    [flat({ maxRetries: -1 }), /maxRetries/],
    [flat({ maxRetries: '3' }), /maxRetries/],
    [flat({ timeout: Number.NaN }), /timeout.*NaN/],
    [flat({ deadline: 0 }), /deadline/],
    [flat({ preset: 'fast' }), /preset.*'realtime', 'batch'/],
    [flat({ provider: 'acme' }), /provider.*'deepseek'/],
    [flat({ strategy: 'random' }), /strategy/],
    [flat({ retryOn: 503 }), /retryOn/],
    [flat({ seed: 1.5 }), /seed/],
    [flat({ fallback: { content: 'x' } }), /fallback/],
    [flat({ quality: 0.5 }), /quality/],
    [flat({ hedge: { budget: 5 } }), /hedge\.budget/],
    [flat({ price: { input: 1 } }), /price/],
    [flat({ limits: { rpm: 0 } }), /limits\.rpm/],
    [flat({ queue: { jitter: [5, 1] } }), /queue\.jitter/],
    [flat({ headers: { a: `${SECRET}\r\nb: c` } }), /headers\.a/],
    [flat({ circuitBreaker: { resetTimout: 1 } }), /circuitBreaker\.resetTimout; did you mean resetTimeout/],
    [flat({ providers: [flat()] }), /baseURL cannot stand beside providers/],
    [{ providers: [] }, /providers/],
    [{ providers: [{ model: 'm' }] }, /providers\[0\]\.baseURL/],
    [{ providers: [flat(), flat({ modle: 'm' })] }, /providers\[1\]\.modle/],
    [{ providers: [flat({ name: 'x' }), flat({ name: 'x' })] }, /providers\[1\]\.name/],
  ]
  for (const [options, message] of cases) {
    assert.throws(() => new ProtectedClient(options), { name: 'TypeError', message })
    assert.throws(() => new ProtectedClient(options), (error) => !error.message.includes(SECRET))
  }
})

test('undefined means not given, and Infinity means no limit', async (t) => {
  const unlimited = { timeout: Infinity, deadline: Infinity, maxRetries: Infinity, limits: { rpm: Infinity } }
  const { client } = await single(t, { ...unlimited, fallback: undefined, hedge: undefined, seed: -1n })
  const options = { signal: undefined, tag: undefined, priority: undefined, deadline: Infinity }
  options.headers = { 'x-request-id': undefined }
  assert.equal(await client.chatCompletion(messages, undefined, options), 'echo: hi')
})

test('keys and base URLs work as people paste them', async (t) => {
  const mock = await startMock(t, { apiKey: SECRET })
  const cases = [
    [{ apiKey: `${SECRET}\n` }],
    [{ apiKey: `\uFEFF${SECRET}\r\n` }],
    [{ baseURL: `${mock.baseURL}/` }],
    [{ baseURL: ` ${mock.baseURL}\n` }],
    [{ baseURL: new URL(mock.baseURL) }],
    [{ baseURL: `${mock.baseURL}/chat/completions` }],
    [{ baseURL: `${mock.baseURL}/chat/completions/` }],
    [{ baseURL: `${mock.baseURL}?api-version=1` }, '?api-version=1'],
  ]
  for (const [options, query = ''] of cases) {
    await new ProtectedClient({ ...mock.endpoint, ...options }).chatCompletion(messages)
    const { path, headers } = mock.requests.at(-1)
    assert.deepEqual([path, headers.authorization], [`/v1/chat/completions${query}`, `Bearer ${SECRET}`])
  }
})

test("the environment's key goes only to the environment's host", async (t) => {
  const mock = await startMock(t)
  const env = { OPENAI_BASE_URL: mock.baseURL, OPENAI_API_KEY: `${SECRET}\n`, DEEPSEEK_API_KEY: SECRET }
  const callThrice = async (baseURL) => {
    for (const options of [undefined, { baseURL }, { baseURL, provider: 'deepseek' }])
      await new ProtectedClient(options).chatCompletion(messages, 'm')
  }
  await inChild(callThrice, mock.baseURL, env)
  assert.deepEqual(mock.requests.map(({ headers }) => headers.authorization), [`Bearer ${SECRET}`, undefined, undefined])
})

test('a missing key names its variable', async () => {
  const construct = () =>
    [undefined, { provider: 'groq' }, { provider: 'holysheep' }].map((options) => {
      try {
        return new ProtectedClient(options).getStatus().state
      } catch (error) {
        return error.message.match(/\w+_API_KEY/)[0]
      }
    })
  const outcomes = await inChild(construct, null, { HOLYSHEEP_API_KEY: SECRET })
  assert.deepEqual(outcomes, ['OPENAI_API_KEY', 'GROQ_API_KEY', 'closed'])
})

test('body fills in what a request lacks, and null removes a field', async (t) => {
  const { client, mock } = await single(t, { body: { max_tokens: 50, temperature: 0.2, user: null, seed: undefined } })
  await client.chatCompletion({ messages, temperature: 1, user: 'u', seed: 7 })
  assert.deepEqual(mock.requests[0].body, { messages, model: 'mock-model', max_tokens: 50, temperature: 1, seed: 7 })
})

test("a call's headers override the client's, and stale framing headers are dropped", async (t) => {
  const { client, mock } = await single(t, { headers: { 'X-Team': 'shop', 'X-Trace': 'client' } })
  await client.chatCompletion(request, { headers: new Headers({ 'x-trace': 'call', 'content-length': '1' }) })
  const { headers } = mock.requests[0]
  assert.deepEqual([headers['x-team'], headers['x-trace']], ['shop', 'call'])
})

test('a wrong call option rejects with EINVALID and names it', async (t) => {
  const { client, mock } = await single(t)
  const circular = {}
  circular.headers = circular
  const cases = [
    [{ priorty: 1 }, /priorty; did you mean priority/],
    [{ temperature: 1 }, /temperature/],
    [{ priority: 'high' }, /priority/],
    [{ priority: -1 }, /priority/],
    [{ signal: new AbortController() }, /signal must be an AbortSignal/],
    [new AbortController().signal, /\{ signal \}/],
    [{ headers: { authorization: undefined } }, /headers\.authorization is undefined/],
    [{ timeout: -5 }, /timeout/],
    [{ tag: 7 }, /tag/],
    [{ providers: ['nobody'] }, /mock-model/],
    [{ providers: [] }, /providers/],
    [circular, /options/],
    ['gpt-4o', /options must be an object/],
  ]
  for (const [options, message] of cases) {
    const error = await failureOf(client.chatCompletion(request, options))
    assert.equal(error.code, 'EINVALID')
    assert.match(error.message, message)
  }
  assert.equal(mock.stats.received, 0)
})

test('presets set the backoff and what an open circuit does, and other options override them', async (t) => {
  for (const [preset, least, most] of [[undefined, 1000, 1300], ['realtime', 500, 750], ['batch', 2000, 2400]]) {
    const { client, details } = await single(t, { preset, baseDelay: undefined }, { outage: 503 })
    const stop = new AbortController()
    client.on('retry', () => stop.abort())
    await failureOf(client.chatCompletion(request, { signal: stop.signal }))
    const [{ delay }] = details('retry')
    assert.ok(delay >= least && delay <= most, `${preset}: ${delay}`)
    client.openCircuit()
    const { code } = await failureOf(client.chatCompletion(request, { deadline: preset === 'batch' ? 20 : 20_000 }))
    assert.equal(code, preset === 'batch' ? 'ETIMEDOUT' : 'EOPENBREAKER')
  }
  const { client } = await single(t, { preset: 'realtime' }, { outage: 503 })
  await assert.rejects(client.chatCompletion(request), { attempts: 3 })
})

test('each named provider reads its own key variable, and no other', async () => {
  const variables = {
    OPENAI_API_KEY: 'openai',
    ANTHROPIC_API_KEY: 'anthropic',
    GEMINI_API_KEY: 'gemini',
    GOOGLE_API_KEY: 'gemini',
    DEEPSEEK_API_KEY: 'deepseek',
    GROQ_API_KEY: 'groq',
    OPENROUTER_API_KEY: 'openrouter',
    MISTRAL_API_KEY: 'mistral',
    HOLYSHEEP_API_KEY: 'holysheep',
  }
  // Clients are only made: none is called.
  const whoAccepts = (variables) =>
    Object.keys(variables).map((variable) => {
      process.env[variable] = 'key'
      const accepting = [...new Set(Object.values(variables))].filter((provider) => {
        try {
          return new ProtectedClient({ provider })
        } catch {
          return false
        }
      })
      delete process.env[variable]
      return accepting.join()
    })
  assert.deepEqual(await inChild(whoAccepts, variables), Object.values(variables))
})
