import assert from 'node:assert/strict'
import { test } from 'node:test'
import { ContextOverflowError } from '@langchain/core/errors'
import { ChatOpenAI, OpenAIEmbeddings } from '@langchain/openai'
import { z } from 'zod'
import { collect, endless, withBackup, withMock } from './support/providers.mjs'

const modelFor = (client, more) => new ChatOpenAI({ model: 'mock-model', ...client.optionsFor('langchain'), ...more })

for (const useResponsesApi of [false, true]) {
  test(`plain calls and streams fail over${useResponsesApi ? ' on /responses' : ''}`, async (t) => {
    const { first, backup, client } = await withBackup(t)
    const model = modelFor(client, { useResponsesApi })
    first.script(503, { fault: 'cut', after: 0 })
    assert.equal((await model.invoke('Hi')).text, 'echo: Hi')
    assert.equal((await collect(await model.stream('Hi'), (chunk) => chunk.text)).join(''), 'echo: Hi')
    assert.deepEqual([first.stats.received, backup.stats.received], [2, 2])
    assert.equal(backup.requests[0].path.endsWith('/responses'), useResponsesApi)
  })
}

test('tools, structured output and embeddings', async (t) => {
  const { mock, client } = await withMock(t)
  const schema = z.object({ city: z.string() })
  mock.script({ toolCalls: [{ name: 'weather', arguments: { city: 'Oslo' } }] }, '{"city":"Rome"}', 503)
  const withTools = modelFor(client).bindTools([{ name: 'weather', description: 'Weather', schema }])
  assert.deepEqual((await withTools.invoke('Hi')).tool_calls[0].args, { city: 'Oslo' })
  assert.deepEqual(await modelFor(client).withStructuredOutput(schema).invoke('Hi'), { city: 'Rome' })
  const embeddings = new OpenAIEmbeddings({ model: 'small', ...client.optionsFor('langchain') })
  assert.equal((await embeddings.embedQuery('Hi')).length, 1536)
})

test("errors are LangChain's own, after the client's attempts and no more", async (t) => {
  for (const [behaviour, expected, attempts] of [
    [{ outage: 401 }, { lc_error_code: 'MODEL_AUTHENTICATION' }, 1],
    [{ outage: 429 }, { lc_error_code: 'MODEL_RATE_LIMIT' }, 2],
    [{ outage: 503 }, { status: 503 }, 2],
    [{ outage: { fault: 'hang' } }, { name: 'TimeoutError' }, 2],
    [{ contextWindow: 1 }, (error) => ContextOverflowError.isInstance(error), 1],
  ]) {
    const { mock, client } = await withMock(t, { maxRetries: 1, timeout: behaviour.outage?.fault ? 300 : 10_000 })
    mock.set(behaviour)
    await assert.rejects(modelFor(client).invoke('A longer question'), expected)
    assert.deepEqual([mock.stats.received, client.getStatus().stats.fires], [attempts, 1])
  }
})

test('a cut stream throws', async (t) => {
  const { mock, client } = await withMock(t)
  mock.script({ fault: 'end', content: 'a b c' })
  await assert.rejects(collect(await modelFor(client).stream('Hi')), { code: 'ESTREAM' })
})

test('an abort closes the connection', async (t) => {
  const { mock, client } = await withMock(t)
  mock.script({ fault: 'hang' }, endless().reply)
  const [plain, streamed] = [new AbortController(), new AbortController()]
  const call = modelFor(client).invoke('Hi', { signal: plain.signal })
  await mock.until((stats) => stats.received === 1)
  plain.abort()
  await assert.rejects(call, { name: 'AbortError' })
  const stream = await modelFor(client).stream('Hi', { signal: streamed.signal })
  await assert.rejects(
    collect(stream, () => streamed.abort()),
    { name: 'AbortError' },
  )
  await mock.until((stats) => stats.aborted === 2)
})
