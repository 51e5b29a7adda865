import assert from 'node:assert/strict'
import { test } from 'node:test'
import { createOpenAI } from '@ai-sdk/openai'
import { APICallError, embedMany, generateText, Output, stepCountIs, streamText, tool } from 'ai'
import { z } from 'zod'
import { collect, endless, withBackup, withMock } from './support/providers.mjs'

const prompt = 'Hi'
const providerFor = (client) => createOpenAI(client.optionsFor('ai'))
const MODELS = {
  '/responses': (client) => providerFor(client)('mock-model'),
  '/chat/completions': (client) => providerFor(client).chat('mock-model'),
}

for (const [path, modelFor] of Object.entries(MODELS)) {
  test(`${path}: plain calls and streams fail over`, async (t) => {
    const { first, backup, client } = await withBackup(t)
    const model = modelFor(client)
    first.script(503, { fault: 'cut', after: 0 })
    backup.set({ reply: { content: 'one two', usage: { inputTokens: 5, outputTokens: 2 } } })
    assert.equal((await generateText({ model, prompt })).text, 'one two')
    const stream = streamText({ model, prompt })
    assert.equal((await collect(stream.textStream)).join(''), 'one two')
    assert.equal((await stream.usage).outputTokens, 2)
    assert.deepEqual([first.stats.received, backup.requests[1].path], [2, `/v1${path}`])
  })

  test(`${path}: tools and structured output`, async (t) => {
    const { mock, client } = await withMock(t)
    const model = modelFor(client)
    const tools = { double: tool({ inputSchema: z.object({ n: z.number() }), execute: ({ n }) => 2 * n }) }
    for (const run of [generateText, streamText]) {
      mock.script({ toolCalls: [{ name: 'double', arguments: { n: 4 } }] }, 503, 'It is 8')
      const result = await run({ model, prompt, tools, stopWhen: stepCountIs(2) })
      assert.deepEqual([await result.text, (await result.steps)[0].toolResults[0].output], ['It is 8', 8])
    }
    mock.script('{"city":"Oslo"}')
    const output = Output.object({ schema: z.object({ city: z.string() }) })
    assert.deepEqual((await generateText({ model, prompt, output })).output, { city: 'Oslo' })
  })

  test(`${path}: errors are APICallErrors that the SDK does not retry`, async (t) => {
    for (const [outage, statusCode, attempts] of [
      [400, 400, 1],
      [429, 429, 2],
      [503, 503, 2],
      [{ fault: 'reset' }, undefined, 2],
      [{ fault: 'hang' }, undefined, 2],
    ]) {
      const { mock, client } = await withMock(t, { maxRetries: 1, timeout: outage.fault === 'hang' ? 300 : 10_000 })
      mock.set({ outage })
      const error = await generateText({ model: modelFor(client), prompt }).catch((thrown) => thrown)
      assert.ok(APICallError.isInstance(error), error)
      assert.equal(error.statusCode, statusCode)
      assert.deepEqual([mock.stats.received, client.getStatus().stats.fires], [attempts, 1])
    }
  })

  test(`${path}: a stream that is cut or stalls throws, and is not sent again`, async (t) => {
    const { mock, client } = await withMock(t, { timeout: 500 })
    for (const fault of ['end', 'stall']) {
      mock.script({ fault, content: 'a b c' })
      const { textStream } = streamText({ model: modelFor(client), prompt, onError() {} })
      await assert.rejects(collect(textStream), (error) => APICallError.isInstance(error) && !error.isRetryable)
    }
    assert.equal(mock.stats.received, 2)
  })

  test(`${path}: an abort closes the connection`, async (t) => {
    const { mock, client } = await withMock(t)
    mock.script({ fault: 'hang' }, endless().reply)
    const [plain, streamed] = [new AbortController(), new AbortController()]
    const call = generateText({ model: modelFor(client), prompt, abortSignal: plain.signal })
    await mock.until((stats) => stats.received === 1)
    plain.abort()
    await assert.rejects(call, { name: 'AbortError' })
    const { textStream } = streamText({ model: modelFor(client), prompt, abortSignal: streamed.signal })
    await collect(textStream, () => streamed.abort())
    await mock.until((stats) => stats.aborted === 2)
  })
}

test('embeddings', async (t) => {
  const { mock, client } = await withMock(t)
  mock.script(503)
  const { embeddings } = await embedMany({ model: providerFor(client).embedding('small'), values: ['a', 'b'] })
  assert.deepEqual([embeddings.length, embeddings[1].length, mock.requests[1].body.model], [2, 1536, 'small'])
})

for (const run of [generateText, streamText]) {
  test(`${run.name}: a tool loop that began on the backup ends there, as it refers to stored items`, async (t) => {
    const { first, backup, client } = await withBackup(t)
    const tools = { double: tool({ inputSchema: z.object({ n: z.number() }), execute: ({ n }) => 2 * n }) }
    first.set({ outage: 503 })
    backup.script({ content: 'Let me see', toolCalls: [{ name: 'double', arguments: { n: 4 } }] }, 'It is 8')
    const result = await run({ model: MODELS['/responses'](client), prompt, tools, stopWhen: stepCountIs(2) })
    assert.deepEqual([await result.text, first.stats.received], ['It is 8', 1])
    assert.ok(backup.requests[1].body.input.some(({ type }) => type === 'item_reference'))
  })
}

test('/responses reaches a provider that speaks only the Messages API', async (t) => {
  const { first, client } = await withBackup(t, {}, { api: 'anthropic' })
  assert.equal((await generateText({ model: MODELS['/responses'](client), prompt })).text, 'echo: Hi')
  assert.equal(first.requests[0].path, '/v1/messages')
})
