// What each SDK makes of the client's errors, aborts and stand-in answers, and its paths other than chat.
import assert from 'node:assert/strict'
import { test } from 'node:test'
import { createAnthropic } from '@ai-sdk/anthropic'
import { createGoogleGenerativeAI } from '@ai-sdk/google'
import Anthropic from '@anthropic-ai/sdk'
import { ApiError, GoogleGenAI } from '@google/genai'
import { ChatAnthropic } from '@langchain/anthropic'
import { APICallError, generateText, streamText } from 'ai'
import { ProtectedClient } from '../../index.mjs'
import { endless } from '../support/providers.mjs'
import { HANG, messages, several, single, startMock } from '../support/setup.mjs'
import { AGENTS } from './agents.mjs'
import { FORMATS } from './providers.mjs'

const model = 'mock-model'
const forClaude = { model, max_tokens: 64_000, messages }
const forGemini = { model, contents: 'hi' }
const claude = (client, more) => new Anthropic({ ...client.optionsFor('anthropic'), ...more })
const gemini = (client) => new GoogleGenAI(client.optionsFor('google')).models

test("Anthropic's errors are its own, after the client's attempts and no more", async (t) => {
  for (const [outage, kind, attempts] of [
    [400, Anthropic.BadRequestError, 1],
    [401, Anthropic.AuthenticationError, 1],
    [429, Anthropic.RateLimitError, 2],
    [529, { status: 529, type: 'overloaded_error', requestID: 'req_2' }, 2],
    [{ fault: 'reset' }, Anthropic.APIConnectionError, 2],
    [HANG, Anthropic.APIConnectionTimeoutError, 2],
  ]) {
    const { mock, client } = await single(t, { api: 'anthropic', maxRetries: 1, timeout: outage === HANG ? 300 : 10_000 }, { outage })
    await assert.rejects(claude(client, { maxRetries: 1 }).messages.create(forClaude), kind)
    assert.deepEqual([mock.stats.received, client.getStatus().stats.fires], [attempts, 1], JSON.stringify(outage))
  }
})

test("Google's errors are its own, after the client's attempts and no more", async (t) => {
  for (const [outage, attempts] of [[400, 1], [429, 2], [503, 2]]) {
    const { mock, client } = await single(t, { api: 'gemini', maxRetries: 1 }, { outage })
    await assert.rejects(gemini(client).generateContent(forGemini), (error) => error instanceof ApiError && error.status === outage)
    assert.equal(mock.stats.received, attempts)
  }
})

test("the AI SDK's and LangChain's other providers do not retry either", async (t) => {
  const isFinal = (error) => APICallError.isInstance(error) && error.statusCode === 503
  for (const [api, ask, expected] of [
    ['anthropic', (client) => generateText({ model: createAnthropic(client.optionsFor('ai'))(model), messages, maxOutputTokens: 99 }), isFinal],
    ['gemini', (client) => generateText({ model: createGoogleGenerativeAI(client.optionsFor('ai'))(model), messages }), isFinal],
    ['anthropic', (client) => new ChatAnthropic({ model, ...client.optionsFor('langchain') }).invoke('hi'), { status: 503 }],
  ]) {
    const { mock, client } = await single(t, { api, maxRetries: 0 }, { outage: 503 })
    await assert.rejects(ask(client), expected)
    assert.equal(mock.stats.received, 1)
  }
})

for (const [name, { sdk, api, run }] of Object.entries(AGENTS)) {
  test(`${name}: a stream that ends early throws, and the fallback is read as an answer`, async (t) => {
    const { model: known, api: entryApi } = FORMATS[api]
    const { mock, client } = await single(t, { api: entryApi, maxRetries: 0, fallback: 'Sorry' })
    mock.script({ fault: 'end', content: 'one two three' }, 503)
    await assert.rejects(run(client.optionsFor(sdk), known))
    assert.equal(await run(client.optionsFor(sdk), known), 'Sorry')
    assert.equal(mock.stats.received, 2)
  })
}

test("the AI SDK's textStream throws when Claude is overloaded in mid-answer", async (t) => {
  const { client } = await single(t, { api: 'anthropic' }, { outage: { fault: 'error', content: 'one two' } })
  const { textStream } = streamText({ model: createAnthropic(client.optionsFor('ai'))(model), messages, maxOutputTokens: 99, onError() {} })
  await assert.rejects(Array.fromAsync(textStream), (error) => APICallError.isInstance(error))
})

test('an abort closes the connection', async (t) => {
  const first = await single(t, { api: 'anthropic' }, { reply: endless().reply })
  for await (const _ of await claude(first.client).messages.create({ ...forClaude, stream: true })) break
  await first.mock.until((stats) => stats.aborted === 1)

  const { mock, client } = await single(t, { api: 'gemini' }, { reply: endless().reply })
  const controller = new AbortController()
  const stream = await gemini(client).generateContentStream({ ...forGemini, config: { abortSignal: controller.signal } })
  await assert.rejects(Array.fromAsync(stream, () => controller.abort()), { name: 'AbortError' })
  await mock.until((stats) => stats.aborted === 1)
})

test("an SDK's other paths go to the first provider of its own kind", async (t) => {
  const { b, c, received, client } = await several(t, {}, [{}, { api: 'anthropic' }, { api: 'gemini' }])
  b.script({ body: { input_tokens: 7 } })
  c.script({ body: { totalTokens: 8 } })
  assert.equal((await claude(client).messages.countTokens({ model: 'model-b', messages })).input_tokens, 7)
  assert.equal((await gemini(client).countTokens({ ...forGemini, model: 'model-c' })).totalTokens, 8)
  assert.deepEqual(received(), [0, 1, 1])
  assert.deepEqual([b.requests[0].path, b.requests[0].headers['x-api-key']], ['/v1/messages/count_tokens', b.apiKey])
  assert.deepEqual([c.requests[0].path, c.requests[0].headers['x-goog-api-key']], ['/v1/models/model-c:countTokens', c.apiKey])
})

test("Google's uploads keep their path, which lies outside the base URL", async (t) => {
  const mock = await startMock(t)
  const { origin } = new URL(mock.baseURL)
  const client = new ProtectedClient({ provider: 'gemini', baseURL: `${origin}/v1beta/openai`, apiKey: mock.apiKey })
  mock.script(
    { body: {}, headers: { 'x-goog-upload-url': `${origin}/upload/v1beta/files?upload_id=7` } },
    { body: { file: { name: 'files/a' } }, headers: { 'x-goog-upload-status': 'final' } },
  )
  const { files } = new GoogleGenAI(client.optionsFor('google'))
  assert.equal((await files.upload({ file: new Blob(['abc'], { type: 'text/plain' }) })).name, 'files/a')
  assert.deepEqual(mock.requests.map(({ path }) => path), ['/upload/v1beta/files', '/upload/v1beta/files?upload_id=7'])
})

test("Anthropic's beta client keeps its flags", async (t) => {
  const { mock, client } = await single(t, { api: 'anthropic' }, { strict: true })
  const { content } = await claude(client).beta.messages.create({ ...forClaude, betas: ['one-2026-01-01'] })
  assert.deepEqual([content[0].text, mock.requests[0].headers['anthropic-beta']], ['echo: hi', 'one-2026-01-01'])
})
