// What a stream holds, and what happens when its provider fails.
import assert from 'node:assert/strict'
import { describe, test } from 'node:test'
import { ApiError } from 'llm-breakwater'
import { collect, withBackup, withMock } from './support/providers.mjs'
import { event, request, textOf, untilError } from './support/streams.mjs'

const content = 'one two three'
const usage = { inputTokens: 1000, outputTokens: 500 }
/** Long enough that a busy machine does not look like a stall. */
const timeout = 500

for (const api of ['openai', 'anthropic']) {
  describe(api, { concurrency: true }, () => {
    test('chunks have OpenAI’s shape, and finalCompletion puts them together', async (t) => {
      const { mock, client } = await withMock(t, { api })
      const toolCalls = [1, 2].map((n) => ({ name: 'look', arguments: { n, text: 'é😀' }, id: `call_${n}` }))
      mock.script({ content, toolCalls, usage })
      const stream = await client.chatCompletion(request, { tag: 'a' })
      const chunks = await collect(stream)
      assert.ok(chunks.every(({ object }) => object === 'chat.completion.chunk'))
      assert.equal(await textOf(chunks), content)
      const { choices, meta } = await stream.finalCompletion()
      assert.deepEqual([choices[0].message.content, choices[0].finish_reason], [content, 'tool_calls'])
      assert.deepEqual(
        choices[0].message.tool_calls.map(({ id, function: f }) => ({ id, ...f, arguments: JSON.parse(f.arguments) })),
        toolCalls,
      )
      assert.deepEqual([meta.source, meta.attempts, meta.tag], ['provider', 1, 'a'])
    })

    test('usage reaches the cost and the totals, in a chunk only if the caller asked', async (t) => {
      const { mock, client } = await withMock(t, { api, provider: api, price: { input: 2, output: 10 } })
      mock.set({ reply: { content, usage } })
      const stream = await client.chatCompletion(request)
      assert.ok((await collect(stream)).every(({ choices }) => choices.length === 1))
      assert.equal((await stream.finalCompletion()).usage.total_tokens, 1500)
      assert.equal(stream.meta.cost, 0.007)
      assert.deepEqual(client.getStatus().providers[0].usage, { ...usage, cost: 0.007 })

      const asked = await collect(await client.chatCompletion({ ...request, stream_options: { include_usage: true } }))
      assert.equal(asked.at(-1).usage.completion_tokens, 500)
    })

    const early = ['cut', 'end', 'error', 'stall'].map((fault) => ({ fault, after: 0, keepAlive: 20 }))
    for (const fault of [429, 503, { fault: 'reset' }, { fault: 'hang' }, ...early]) {
      test(`${fault.fault ?? fault} before the first content is retried or failed over, unseen`, async (t) => {
        const alone = await withMock(t, { api, timeout })
        const { first, backup, client } = await withBackup(t, { timeout }, { api })
        alone.mock.script(fault, content)
        first.script(fault)
        backup.script(content)
        for (const each of [alone.client, client]) {
          const stream = await each.chatCompletion(request)
          const chunks = await collect(stream)
          assert.deepEqual([await textOf(chunks), stream.meta.attempts], [content, 2])
          assert.equal(chunks.filter(({ choices }) => choices[0]?.delta.role).length, 1)
        }
        assert.equal(backup.stats.served, 1)
      })
    }

    test('a stream with headers but no content is hedged, and the loser is closed', async (t) => {
      const { first, backup, client } = await withBackup(t, { hedge: { after: 200, budget: 1 } }, { api })
      first.script({ fault: 'stall', after: 0, keepAlive: 10 })
      backup.script(content)
      const stream = await client.chatCompletion(request)
      assert.deepEqual([await textOf(stream), stream.meta.provider], [content, 'backup'])
      await first.until((stats) => stats.aborted === 1)
    })

    const late = { cut: 'ESTREAM', end: 'ESTREAM', error: 'ESTREAM', stall: 'ETIMEDOUT' }
    for (const [fault, code] of Object.entries(late)) {
      test(`${fault} after content throws ${code}, counts against the provider, and is never replayed`, async (t) => {
        const circuitBreaker = { failureThreshold: 1, resetTimeout: 60_000 }
        const { first, backup, client } = await withBackup(t, { timeout, circuitBreaker, fallback: 'Sorry' }, { api })
        const failures = []
        client.on('failure', (error) => failures.push(error.code))
        first.script({ fault, chunks: ['a', 'b', 'c'], after: 2, keepAlive: 20, chunkDelay: 5 })
        const stream = await client.chatCompletion(request)
        const { text, error } = await untilError(stream)
        assert.ok(error instanceof ApiError)
        assert.deepEqual([text, error.code, error.provider, failures], ['ab', code, 'first', [code]])
        await assert.rejects(stream.finalCompletion(), { code })
        assert.deepEqual([first.stats.received, backup.stats.received], [1, 0])
        assert.equal(client.getStatus().providers[0].state, 'open')
        await first.until((stats) => stats.inFlight === 0)
      })
    }
  })
}

test('once content flows, neither the deadline nor the hedge applies, and the timeout is for each chunk', async (t) => {
  const options = { timeout: 1000, deadline: 1000, hedge: { after: 1000, budget: 1 } }
  const { first, backup, client } = await withBackup(t, options)
  first.script({ chunks: [...'abcdefgh'], chunkDelay: 170 })
  assert.deepEqual([await textOf(await client.chatCompletion(request)), backup.stats.received], ['abcdefgh', 0])
})

test('pings and empty chunks are not progress', async (t) => {
  const { mock, client } = await withMock(t, { timeout })
  function* raw() {
    yield event({ content: 'a' })
    for (;;) yield `event: ping\ndata: {"type":"ping"}\n\n${event({ content: '' })}`
  }
  mock.script({ raw: raw(), chunkDelay: 10 })
  assert.equal((await untilError(await client.chatCompletion(request))).error.code, 'ETIMEDOUT')
})

test('reasoning, a tool call or a finish reason opens the stream, as text does', async (t) => {
  const { mock, client } = await withMock(t)
  const call = { index: 0, id: 'c', function: { name: 'look' } }
  for (const first of [event({ reasoning_content: 'Hm' }), event({ tool_calls: [call] }), event({}, 'stop')]) {
    mock.script({ raw: [first] })
    assert.equal((await client.chatCompletion(request)).meta.attempts, 1)
  }
})

test('a stream is whole at a finish reason or at [DONE], in any framing', async (t) => {
  const { mock, client } = await withMock(t)
  const [text, stop] = [event({ content: 'é😀' }), event({}, 'stop')]
  for (const raw of [
    [text, stop],
    [text, 'data: [DONE]'],
    [text, stop, 'data: {"choices":[],"usa'],
    [`\uFEFF${text}${stop}`.replaceAll('\n', '\r\n')],
    ['data: {"choices":[],"prompt_filter_results":[]}\n\n: hello\n\n', text, stop],
    [...Buffer.from(text + stop)].map((byte) => Uint8Array.of(byte)),
  ]) {
    mock.script({ raw })
    assert.equal(await textOf(await client.chatCompletion(request)), 'é😀')
  }
})

test('each way of failing after the 200 throws, and shows none of the answer', async (t) => {
  const { mock, client } = await withMock(t, { circuitBreaker: false })
  for (const last of [
    'data: {"error":{"message":"Out of memory"}}\n\ndata: [DONE]\n\n',
    'data: {"choices":[],"x_groq":{"error":"over capacity"}}\n\n',
    event({}, 'insufficient_system_resource'),
    'data: {"choices":[{"delta":{"content":"private',
    'data: {"choices":[{"delta":{"content":"private\n\n',
  ]) {
    mock.script({ raw: [event({ content: 'a' }), last] })
    const { text, error } = await untilError(await client.chatCompletion(request))
    assert.deepEqual([text, error.code], ['a', 'ESTREAM'])
    assert.doesNotMatch(error.message, /private/)
  }
})

test('a provider that ignores `stream` still gives a stream', async (t) => {
  const { mock, client } = await withMock(t)
  mock.script({ body: { choices: [{ message: { role: 'assistant', content }, finish_reason: 'stop' }] } })
  assert.equal(await textOf(await client.chatCompletion(request)), content)
})

test('the cache and the fallback answer as streams, and a cut stream is not cached', async (t) => {
  const options = { maxRetries: 0, fallback: 'Sorry', circuitBreaker: { cacheCapacity: 9 } }
  const { mock, client } = await withMock(t, options)
  const other = { ...request, seed: 1 }
  mock.script(content, { fault: 'end', content })
  await collect(await client.chatCompletion(request))
  await untilError(await client.chatCompletion(other))
  mock.set({ outage: 503 })
  for (const [asked, source, text] of [
    [request, 'cache', content],
    [other, 'fallback', 'Sorry'],
  ]) {
    const stream = await client.chatCompletion(asked)
    assert.deepEqual([stream.meta.source, await textOf(stream)], [source, text])
    assert.equal((await stream.finalCompletion()).choices[0].message.content, text)
  }
})

test("a stream's usage is charged to the token limit", async (t) => {
  const { mock, client } = await withMock(t, { provider: 'openai', limits: { tpm: 1000 } })
  await collect(await client.chatCompletion(request))
  mock.script({ usage: { inputTokens: 5000, outputTokens: 5000 } })
  await collect(await client.chatCompletion(request, { deadline: 5000 }))
  await assert.rejects(client.chatCompletion(request, { deadline: 5000 }), { code: 'ERATELIMIT' })
  assert.equal(mock.stats.received, 2)
})

test('a whole stream is one success, and leaves its connection for the next', async (t) => {
  const { mock, client } = await withMock(t)
  const successes = []
  client.on('success', ({ choices }) => successes.push(choices[0].message.content))
  for (let count = 0; count < 20; count++) await collect(await client.chatCompletion(request))
  assert.deepEqual(successes, Array(20).fill('echo: Hi'))
  assert.equal(client.monitor.getReport().successfulRequests, 20)
  assert.ok(mock.stats.connections < 10, `${mock.stats.connections} connections`)
})

test('one huge event in small pieces arrives whole', async (t) => {
  const { mock, client } = await withMock(t)
  const text = 'é'.repeat(4_000_000)
  const bytes = Buffer.from(event({ content: text }, 'stop'))
  function* raw() {
    for (let at = 0; at < bytes.length; at += 333) yield bytes.subarray(at, at + 333)
  }
  mock.script({ raw: raw() })
  assert.ok((await textOf(await client.chatCompletion(request))) === text)
})
