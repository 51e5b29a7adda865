// Counters belong to the process, so each test has tenants and provider names of its own.
import assert from 'node:assert/strict'
import { once } from 'node:events'
import { test } from 'node:test'
import express from 'express'
import { ProtectedClient, errorHandler } from 'llm-breakwater'
import OpenAI from 'openai'
import { collect } from './support/providers.mjs'
import { failureOf, messages, several, single, startMock, times } from './support/setup.mjs'

/** A token of the answer costs 1. */
const price = { input: 0, output: 1e6 }
const capped = { messages, max_tokens: 10 }
const reply = { body: { choices: [{ message: { content: 'ok' } }], usage: { prompt_tokens: 1, completion_tokens: 10 } } }
const of = (id, month) => ({ tenant: { id, budget: { month } } })
const codes = (calls) => Promise.all(calls.map((call) => call.then(() => 'ok', (error) => error.code)))

async function serve(t, app) {
  const server = app.listen(0, '127.0.0.1')
  await once(server, 'listening')
  t.after(() => server.close().closeAllConnections())
  return `http://127.0.0.1:${server.address().port}`
}

test("a tenant's budget holds against a rush, outlasts its client, and stops nobody else", async (t) => {
  const { mock, client, seen } = await single(t, { price }, { reply })
  const outcomes = await codes(times(20, () => client.chatCompletion(capped, of('rush', 50))))
  assert.deepEqual(outcomes.toSorted(), [...Array(15).fill('EBUDGET'), ...Array(5).fill('ok')])
  assert.deepEqual([mock.stats.received, seen('reject').length, seen('failure').length], [5, 15, 0])

  const next = new ProtectedClient({ ...mock.endpoint, price })
  const error = await failureOf(next.chatCompletion(capped, of('rush', 50)))
  assert.match(error.message, /the tenant's budget for the month has too little left/)
  const back = new Date(Date.parse(error.timestamp) + error.retryAfter + 30_000).toISOString()
  assert.match(back, /-01T00:00:/)
  assert.equal((await next.getSpend({ tenant: 'rush' })).month, 50)
  assert.deepEqual(await codes([of('rush', 60), of('other', 50)].map((options) => next.chatCompletion(capped, options))), ['ok', 'ok'])
  assert.deepEqual(await next.getSpend({ tenant: 'nobody' }), { hour: 0, day: 0, month: 0 })
})

test("past a provider's budget the next answers, and past the client's the fallback", async (t) => {
  const before = (await new ProtectedClient({ baseURL: 'http://127.0.0.1:1' }).getSpend()).month
  const entries = [{ price, name: 'first', budget: { month: 20 } }, { price, name: 'second' }]
  const { a, b, client, details } = await several(t, { budget: { month: before + 30 }, fallback: 'closed' }, entries)
  for (const mock of [a, b]) mock.set({ reply })
  const who = []
  while (who.length < 4) who.push(await client.chatCompletion(capped).then(({ meta }) => meta.provider ?? meta.source))
  assert.deepEqual(who, ['first', 'first', 'second', 'fallback'])
  assert.equal(details('failover')[0].error.code, 'EBUDGET')
  assert.equal((await client.getSpend({ provider: 'second' })).month, 10)
  const metrics = client.monitor.toPrometheus()
  assert.match(metrics, /^llm_breakwater_budget_spent\{provider="first",period="month"\} 20$/m)
  assert.match(metrics, new RegExp(`^llm_breakwater_budget_limit\\{period="month"\\} ${before + 30}$`, 'm'))
})

test('a batch stops cleanly at its budget', async (t) => {
  const { client } = await single(t, { price }, { reply })
  let pulled = 0
  function* items() {
    while (++pulled) yield capped
  }
  const results = []
  const reading = async () => {
    for await (const result of client.batch(items(), { window: 8, ...of('batch', 100) })) results.push(result)
  }
  assert.equal((await failureOf(reading())).code, 'EBUDGET')
  assert.deepEqual([results.length, results.filter(({ response }) => response).length], [pulled, 10])
  assert.ok(results.every(({ response, error }) => response || error.code === 'EBUDGET'))
})

test('a stream settles on its usage', async (t) => {
  const { client } = await single(t, { price }, { reply: 'one two' })
  const stream = await client.chatCompletion({ messages, max_tokens: 90, stream: true }, of('stream', 100))
  const waiting = client.chatCompletion({ messages, max_tokens: 90 }, of('stream', 100))
  await collect(stream)
  const { meta } = await waiting
  assert.equal((await client.getSpend({ tenant: 'stream' })).month, stream.meta.cost + meta.cost)
})

test('errorHandler and an SDK give 429 with the time to come back', async (t) => {
  const { mock, client } = await single(t, { price }, { reply })
  await client.chatCompletion(capped, of('web', 10))
  const app = express().get('/', () => client.chatCompletion(capped, of('web', 10)))
  const response = await fetch(await serve(t, app.use(errorHandler())))
  assert.deepEqual([response.status, (await response.json()).error.code], [429, 'EBUDGET'])
  assert.ok(response.headers.get('retry-after') >= 1)

  const sdk = new OpenAI({ ...client.optionsFor('openai', of('web', 10)), maxRetries: 2 })
  const error = await failureOf(sdk.chat.completions.create({ model: 'mock-model', ...capped }))
  assert.ok(error instanceof OpenAI.RateLimitError && error.headers.get('retry-after') >= 1)
  assert.deepEqual([error.code, client.getStatus().stats.rejects, mock.stats.received], ['EBUDGET', 2, 1])
  await sdk.models.list()
})

test('the dashboard has the heaviest tenants, and the metrics have none', async (t) => {
  const { client } = await single(t, { price }, { reply })
  const url = await serve(t, express().use(client.dashboard()))
  for (const options of [{ tenant: 'light' }, of('heavy', 80), of('heavy', 80)]) await client.chatCompletion(capped, options)
  const { tenants } = await (await fetch(`${url}/?llm-part=data`)).json()
  assert.deepEqual(tenants, [
    { id: 'heavy', attempts: 2, tokens: 22, cost: 20, budgets: [{ provider: null, period: 'month', spent: 20, limit: 80 }] },
    { id: 'light', attempts: 1, tokens: 11, cost: 10, budgets: [] },
  ])
  assert.doesNotMatch(client.monitor.toPrometheus(), /heavy|light"/)
})

test('a budget that could not hold is refused', async (t) => {
  const { endpoint } = await startMock(t)
  const budget = { day: 5 }
  const wrong = [
    [{ ...endpoint, budget }, /a budget needs prices, and mock-model has none/],
    [{ providers: [{ ...endpoint, price }, { ...endpoint, name: 'backup' }], budget }, /backup has none/],
    [{ providers: [{ ...endpoint, prices: { other: price }, budget }] }, /has none for mock-model/],
    [{ ...endpoint, price, budget: 5 }, /budget must be an object such as/],
    [{ ...endpoint, price, budget: { day: undefined } }, /budget needs an amount/],
    [{ ...endpoint, price, budget: { day: '5' } }, /budget.day must be a number/],
    [{ ...endpoint, price, budget: { daily: 5 } }, /unknown option budget.daily/],
  ]
  for (const [options, message] of wrong) assert.throws(() => new ProtectedClient(options), { name: 'TypeError', message })

  const unpriced = new ProtectedClient(endpoint)
  await assert.rejects(unpriced.chatCompletion(capped, of('x', 5)), { code: 'EINVALID', message: /has no price/ })
  assert.throws(() => unpriced.batch([capped], of('x', 5)), { name: 'TypeError', message: /needs prices/ })
  const dear = await failureOf(new ProtectedClient({ ...endpoint, price }).chatCompletion(capped, of('x', 5)))
  assert.deepEqual([dear.code, dear.retryAfter], ['EBUDGET', undefined])
  for (const of of [{ provider: 'nobody' }, { tenant: undefined }, { tenant: 'x', provider: 'mock-model' }, 'x']) {
    await assert.rejects(unpriced.getSpend(of), TypeError)
  }
})
