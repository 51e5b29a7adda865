import assert from 'node:assert/strict'
import { test } from 'node:test'
import { inspect } from 'node:util'
import { InMemorySpanExporter, NodeTracerProvider, SimpleSpanProcessor } from '@opentelemetry/sdk-trace-node'
import { instrument } from 'llm-breakwater/otel'
import OpenAI from 'openai'
import { collect, endless, withBackup } from './support/providers.mjs'

const exporter = new InMemorySpanExporter()
const provider = new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] })
provider.register()
instrument()

const model = 'mock-model'
const chat = { model, messages: [{ role: 'user', content: 'A secret' }] }
const calls = () => exporter.getFinishedSpans().filter(({ attributes }) => attributes['gen_ai.operation.name'])

async function setUp(t) {
  exporter.reset()
  const { first, backup, client } = await withBackup(t)
  return { first, backup, options: client.optionsFor('openai'), openai: new OpenAI(client.optionsFor('openai')) }
}

test("an SDK's call is a span under its caller's, with its attempts and nothing of the prompt", async (t) => {
  const { first, backup, openai } = await setUp(t)
  first.script(503)
  backup.script({ usage: { inputTokens: 12, outputTokens: 3 } })
  const caller = await provider.getTracer('test').startActiveSpan('caller', async (span) => {
    await openai.chat.completions.create({ ...chat, temperature: 0.5 })
    return span
  })
  const spans = exporter.getFinishedSpans()
  assert.deepEqual(
    spans.map(({ name }) => name),
    ['attempt first', 'attempt backup', 'chat backup-model'],
  )
  const [{ attributes, parentSpanContext }] = calls()
  assert.equal(parentSpanContext.spanId, caller.spanContext().spanId)
  assert.deepEqual([attributes['gen_ai.request.temperature'], attributes['gen_ai.usage.input_tokens']], [0.5, 12])
  assert.doesNotMatch(inspect(spans, { depth: 4 }), /secret/)
})

test('the path names the operation, and each way of ending ends the span', async (t) => {
  const { first, openai, options } = await setUp(t)
  await collect(await openai.responses.create({ model, input: 'Hi', stream: true }))
  await openai.embeddings.create({ model, input: 'Hi' })
  await openai.models.list()
  await options.fetch(`${options.baseURL}/chat/completions`, { method: 'POST', body: '{' })
  first.script(endless().reply)
  for await (const _ of await openai.chat.completions.create({ ...chat, stream: true })) break
  await first.until((stats) => stats.aborted === 1)
  const names = ['gen_ai.operation.name', 'gen_ai.request.stream', 'error.type', 'llm_breakwater.aborted']
  assert.deepEqual(
    calls().map(({ attributes }) => names.map((name) => attributes[name])),
    [
      ['chat', true, undefined, undefined],
      ['embeddings', undefined, undefined, undefined],
      ['other', undefined, undefined, undefined],
      ['chat', undefined, 'EINVALID', undefined],
      ['chat', true, undefined, true],
    ],
  )
})
