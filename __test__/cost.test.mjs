import assert from 'node:assert/strict'
import { once } from 'node:events'
import { createServer } from 'node:http'
import { test } from 'node:test'
import { ProtectedClient } from 'llm-breakwater'
import { collect } from './support/providers.mjs'
import { HANG, failureOf, request, say, several, single, until } from './support/setup.mjs'

/** A prompt token costs 1, and a token of the answer 10. */
const price = { input: 1e6, output: 1e7 }
const long = { messages: say('word '.repeat(800)) }
const totals = (client) => client.getStatus().providers.map(({ usage }) => usage.cost)
const near = (got, wanted) => assert.ok(Math.abs(got / wanted - 1) < 0.1, `${got} is not near ${wanted}`)

async function clientOf(t, respond, options) {
  const server = createServer(async (req, res) => respond(JSON.parse(Buffer.concat(await req.toArray())), res))
  await once(server.listen(0, '127.0.0.1'), 'listening')
  t.after(() => server.close().closeAllConnections())
  return new ProtectedClient({ baseURL: `http://127.0.0.1:${server.address().port}/v1`, model: 'm', price, ...options })
}

const completion = (usage) => JSON.stringify({ choices: [{ message: { role: 'assistant', content: 'x'.repeat(400) } }], usage })
const chunk = (content) => `data: ${JSON.stringify({ choices: [{ index: 0, delta: { content } }] })}\n\n`

test('cache reads and writes have their own prices, and so has each model', async (t) => {
  const usage = { prompt_tokens: 1000, completion_tokens: 3, prompt_tokens_details: { cached_tokens: 900, cache_write_tokens: 80 } }
  const prices = { dear: { input: 2e6, output: 0, cachedInput: 1e6, cacheWrite: 4e6 } }
  const client = await clientOf(t, (_, res) => res.end(completion(usage)), { prices })
  const { meta } = await client.chatCompletion(request)
  assert.deepEqual(meta.usage, { inputTokens: 1000, cachedInputTokens: 900, outputTokens: 3, isEstimate: false })
  assert.equal(meta.cost, 20 + 90 + 100 + 30)
  assert.equal((await client.chatCompletion({ ...request, model: 'dear' })).meta.cost, 40 + 900 + 320)
  assert.deepEqual(totals(client), [1500])
})

test("Claude's write for an hour costs twice the input", async (t) => {
  const cache_creation = { ephemeral_5m_input_tokens: 100, ephemeral_1h_input_tokens: 200 }
  const usage = { input_tokens: 10, output_tokens: 1, cache_read_input_tokens: 50, cache_creation_input_tokens: 300, cache_creation }
  const message = { type: 'message', role: 'assistant', content: [{ type: 'text', text: 'ok' }], stop_reason: 'end_turn', usage }
  const client = await clientOf(t, (_, res) => res.end(JSON.stringify(message)), { api: 'anthropic' })
  assert.equal((await client.chatCompletion(request)).meta.cost, 10 + 5 + 125 + 400 + 10)
})

test('an answer without usage is estimated', async (t) => {
  const client = await clientOf(t, (_, res) => res.end(completion()))
  const { usage, cost } = (await client.chatCompletion(long)).meta
  assert.deepEqual([usage.isEstimate, usage.outputTokens, cost], [true, 100, usage.inputTokens + 1000])
  near(usage.inputTokens, 1000)
})

test('a stream that is left or cut costs its prompt and what had come', async (t) => {
  const client = await clientOf(t, ({ user }, res) => {
    res.setHeader('content-type', 'text/event-stream').write(chunk('x'.repeat(40)))
    setTimeout(() => res[user](chunk('y'.repeat(80))), 20)
  })
  const left = await client.chatCompletion({ ...long, user: 'write', stream: true })
  for await (const { choices } of left) if (choices[0].delta.content[0] === 'y') break
  const { usage, cost } = left.meta
  assert.deepEqual([usage.isEstimate, usage.outputTokens, cost], [true, 30, usage.inputTokens + 300])
  near(usage.inputTokens, 1000)
  await until(() => totals(client)[0] === cost)

  const cut = await client.chatCompletion({ ...long, user: 'end', stream: true })
  assert.equal((await failureOf(collect(cut))).code, 'ESTREAM')
  assert.deepEqual([cut.meta.usage.outputTokens, totals(client)], [30, [cost + cut.meta.cost]])
})

test('a timeout, a lost hedge and an abort are paid for, and a refusal is not', async (t) => {
  const capped = { ...long, max_tokens: 100 }
  for (const [options, script] of [[{ timeout: 1000 }, HANG], [{ hedge: { after: 200, budget: 1 } }, HANG], [{}, 503]]) {
    const { a, client } = await several(t, options, [{ price }, { price }])
    a.set({ outage: script })
    const { meta, usage } = await client.chatCompletion(capped)
    const [lost, answered] = totals(client)
    assert.equal(answered, usage.prompt_tokens + 10 * usage.completion_tokens)
    assert.deepEqual([meta.cost, meta.usage.isEstimate], [lost + answered, script === HANG])
    if (script === HANG) near(lost, 1000 + 100 * 10)
    else assert.equal(lost, 0)
  }
  const { mock, client } = await single(t, { price }, { outage: HANG })
  const controller = new AbortController()
  const aborted = failureOf(client.chatCompletion(long, { signal: controller.signal }))
  await until(() => mock.stats.received === 1)
  controller.abort()
  await aborted
  await until(() => totals(client)[0] > 0)
  near(totals(client)[0], 1000 + 500 * 10)
})

test("with a price, any host is asked for a stream's usage until it refuses", async (t) => {
  const { client } = await single(t, { price })
  const stream = await client.chatCompletion({ ...request, stream: true })
  assert.ok((await collect(stream)).every(({ choices }) => choices.length === 1))
  assert.equal(stream.meta.usage.isEstimate, false)

  const asked = []
  const strict = await clientOf(t, ({ stream_options }, res) => {
    asked.push(stream_options !== undefined)
    if (stream_options) res.writeHead(400).end('{"error":{"message":"Unknown parameter: \'stream_options\'."}}')
    else res.setHeader('content-type', 'text/event-stream').end(`${chunk('fine')}data: [DONE]\n\n`)
  })
  for (let call = 0; call < 2; call++) {
    const { meta } = await (await strict.chatCompletion({ ...request, stream: true })).finalCompletion()
    assert.equal(meta.usage.isEstimate, true)
  }
  assert.deepEqual(asked, [true, false, false])
})

test('a wrong price is refused by name', () => {
  const make = (options) => () => new ProtectedClient({ baseURL: 'http://127.0.0.1:1/v1', ...options })
  assert.throws(make({ prices: { m: { input: 1 } } }), { name: 'TypeError', message: /prices\['m'\] needs both input and output/ })
  assert.throws(make({ prices: price }), /prices must be an object of prices by model/)
  assert.throws(make({ price: { ...price, cachedInputs: 1 } }), /did you mean cachedInput/)
})
