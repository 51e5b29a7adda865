import assert from 'node:assert/strict'
import { subscribe, unsubscribe } from 'node:diagnostics_channel'
import { createRequire } from 'node:module'
import { test } from 'node:test'
import { inspect } from 'node:util'
import { SpanKind, SpanStatusCode } from '@opentelemetry/api'
import { InMemorySpanExporter, NodeTracerProvider, SimpleSpanProcessor } from '@opentelemetry/sdk-trace-node'
import * as conventions from '@opentelemetry/semantic-conventions/incubating'
import { instrument } from 'llm-breakwater/otel'
import { ASK, startClient } from './support/metrics.mjs'
import { single } from './support/setup.mjs'

const exporter = new InMemorySpanExporter()
const provider = new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] })
provider.register()
const tracer = provider.getTracer('test')

/** Returns the spans that have ended, in that order. */
function record(t) {
  exporter.reset()
  t.after(instrument())
  return () => exporter.getFinishedSpans()
}

const parentOf = (span) => span.parentSpanContext?.spanId
const idOf = (span) => span.spanContext().spanId
const millis = ([seconds, nanos]) => seconds * 1000 + nanos / 1e6
const results = (spans) => spans.map(({ attributes }) => attributes['llm_breakwater.attempt.result'])

test("a call is a span under its caller's, with a child for each attempt and nothing of the prompt", async (t) => {
  const spans = record(t)
  const { client, main, backup } = await startClient(t, {}, { main: {}, backup: { model: 'spare', api: 'anthropic' } })
  main.script({ status: 503, error: { message: `A secret reason: ${ASK.messages[0].content} ${main.apiKey}` } })
  backup.script({ content: 'A secret answer', usage: { inputTokens: 12, outputTokens: 3 } })
  const request = { ...ASK, temperature: 0, max_tokens: 50, user: 'secret' }
  const [caller, answer] = await tracer.startActiveSpan('caller', async (span) => [
    span,
    await client.chatCompletion(request, { tag: 'order' }),
  ])

  const [first, second, call] = spans()
  assert.deepEqual(
    spans().map((span) => [span.name, span.kind, parentOf(span), span.status.code]),
    [
      ['attempt main', SpanKind.CLIENT, idOf(call), SpanStatusCode.ERROR],
      ['attempt backup', SpanKind.CLIENT, idOf(call), SpanStatusCode.UNSET],
      ['chat spare', SpanKind.CLIENT, idOf(caller), SpanStatusCode.UNSET],
    ],
  )
  assert.deepEqual(call.attributes, {
    'gen_ai.operation.name': 'chat',
    'gen_ai.provider.name': 'anthropic',
    'gen_ai.request.model': 'spare',
    'gen_ai.request.max_tokens': 50,
    'gen_ai.request.temperature': 0,
    'gen_ai.response.id': answer.id,
    'gen_ai.response.model': answer.model,
    'gen_ai.response.finish_reasons': ['stop'],
    'gen_ai.usage.input_tokens': 12,
    'gen_ai.usage.output_tokens': 3,
    'server.address': '127.0.0.1',
    'server.port': Number(new URL(backup.baseURL).port),
    'llm_breakwater.provider': 'backup',
    'llm_breakwater.attempts': 2,
    'llm_breakwater.source': 'provider',
    'llm_breakwater.queue.wait': 0,
    'llm_breakwater.tag': 'order',
  })
  assert.deepEqual([first.attributes['error.type'], first.attributes['http.response.status_code']], ['EUPSTREAM', 503])
  assert.equal(second.attributes['llm_breakwater.attempt.purpose'], 'failover')
  const times = [call.startTime, first.startTime, first.endTime, second.startTime, second.endTime, call.endTime].map(millis)
  assert.deepEqual(
    times,
    times.toSorted((a, b) => a - b),
  )
  const shown = inspect(
    spans().map(({ name, attributes, status, events }) => [name, attributes, status, events]),
    { depth: 9 },
  )
  assert(!shown.includes('secret') && !shown.includes(main.apiKey))
})

test('concurrent calls each keep their own parent', async (t) => {
  const spans = record(t)
  const { client } = await startClient(t)
  const ask = () =>
    tracer.startActiveSpan('caller', (span) => client.chatCompletion(ASK.messages, undefined, { tag: idOf(span) }))
  await Promise.all(Array.from({ length: 100 }, ask))
  const calls = spans().filter(({ name }) => name === 'chat mock-model')
  assert.equal(calls.length, 100)
  for (const call of calls) assert.equal(parentOf(call), call.attributes['llm_breakwater.tag'])
  assert.equal(spans().length, 200)
})

test("a stream's span lasts to its end, and every attribute is one of the conventions'", async (t) => {
  const spans = record(t)
  const { client, main } = await startClient(t)
  main.script({ content: 'One two three four', chunkDelay: 20 })
  const settings = { top_p: 1, top_k: 2, frequency_penalty: 0, presence_penalty: 0, seed: 1, n: 1 }
  const stream = await client.chatCompletion({ ...ASK, ...settings, stream: true, stream_options: { include_usage: true } })
  await stream.finalCompletion()
  assert.deepEqual(results(spans()), ['success', undefined])
  const { attributes, duration } = spans()[1]
  assert(attributes['gen_ai.response.time_to_first_chunk'] * 1000 < millis(duration))
  assert(attributes['gen_ai.usage.output_tokens'] > 0)

  await client.embeddings({ input: 'Hi', dimensions: 4 })
  assert.equal(spans().at(-1).name, 'embeddings mock-model')
  const names = spans().flatMap((span) => Object.keys(span.attributes))
  const unknown = names.filter((name) => !name.startsWith('llm_breakwater.') && !Object.values(conventions).includes(name))
  assert.deepEqual(unknown, [])
})

test('an abort, a reader that leaves and a lost hedge leave no span open', async (t) => {
  const spans = record(t)
  const { client, main } = await startClient(t)
  main.script({ fault: 'hang' }, { content: 'One two', fault: 'stall', after: 2 }, { fault: 'hang' })
  const controller = new AbortController()
  const hanging = client.chatCompletion(ASK, { signal: controller.signal })
  await main.until(({ received }) => received === 1)
  controller.abort()
  await assert.rejects(hanging)
  assert.equal(spans().at(-1).attributes['llm_breakwater.aborted'], true)

  exporter.reset()
  for await (const _ of await client.chatCompletion({ ...ASK, stream: true })) break
  assert.deepEqual(results(spans()), ['cancelled', undefined])

  exporter.reset()
  const hedged = await startClient(t, { hedge: { after: 20, budget: 1 } }, { main: {}, backup: {} })
  hedged.main.script({ fault: 'hang' })
  await hedged.client.chatCompletion(ASK)
  assert.deepEqual(results(spans()), ['cancelled', 'success', undefined])
})

test('a call that fails, is wrong or gets the fallback is an error span', async (t) => {
  const spans = record(t)
  const { client, main } = await startClient(t, { fallback: 'Away' })
  main.script(400)
  await assert.rejects(client.chatCompletion(ASK))
  await assert.rejects(client.chatCompletion(null))
  client.openCircuit()
  await client.chatCompletion(ASK)
  const calls = spans().filter(({ name }) => name.startsWith('chat'))
  assert.deepEqual(
    calls.map(({ status, attributes }) => [status.code, attributes['error.type'], attributes['llm_breakwater.source']]),
    [
      [SpanStatusCode.ERROR, 'EBADREQUEST', 'provider'],
      [SpanStatusCode.ERROR, 'EINVALID', 'provider'],
      [SpanStatusCode.ERROR, 'EOPENBREAKER', 'fallback'],
    ],
  )
})

test('batch items are traced; instrumenting twice doubles nothing, and stopping stops it', async (t) => {
  const spans = record(t)
  const stop = createRequire(import.meta.url)('llm-breakwater/otel').instrument({ tracerProvider: provider })
  const { client } = await startClient(t)
  for await (const { error } of client.batch([ASK, ASK])) assert.ifError(error)
  assert.equal(spans().length, 4)
  stop()
  await client.chatCompletion(ASK)
  assert.equal(spans().length, 4)
})

test('one channel alone gets whole calls, and with no subscriber no attempt crosses', async (t) => {
  const { client, main } = await startClient(t)
  const calls = []
  const subscriber = (call) => calls.push(call)
  subscribe('llm-breakwater:call:end', subscriber)
  main.script(429)
  await client.chatCompletion(ASK)
  unsubscribe('llm-breakwater:call:end', subscriber)
  assert.deepEqual(
    calls[0].attempts.map(({ number, purpose, result }) => [number, purpose, result]),
    [
      [1, 'first', 'rate_limited'],
      [2, 'retry', 'success'],
    ],
  )
  assert.doesNotMatch(inspect(calls, { depth: 9, showHidden: true }), /secret/)

  const parse = t.mock.method(JSON, 'parse')
  await client.chatCompletion(ASK)
  const crossed = parse.mock.calls.map((call) => call.arguments[0]).join()
  assert.match(crossed, /"chat\.completion"/)
  assert.doesNotMatch(crossed, /attemptStart|attemptEnd/)
})

test("a call's span has the tokens that a prompt cache read and wrote", async (t) => {
  const spans = record(t)
  const { client } = await single(t, { api: 'anthropic' }, { reply: { usage: { inputTokens: 900, cachedInputTokens: 700, cacheWriteTokens: 150 } } })
  await client.chatCompletion(ASK)
  const { attributes } = spans().at(-1)
  const names = ['input_tokens', 'cache_read.input_tokens', 'cache_creation.input_tokens']
  assert.deepEqual(names.map((name) => attributes[`gen_ai.usage.${name}`]), [900, 700, 150])
})
