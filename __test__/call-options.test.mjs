// Call options that come from `withOptions`, and from `optionsFor`'s second argument.
import assert from 'node:assert/strict'
import { getEventListeners } from 'node:events'
import { test } from 'node:test'
import { ChatOpenAI, OpenAIEmbeddings } from '@langchain/openai'
import express from 'express'
import OpenAI from 'openai'
import { collect, endless } from './support/providers.mjs'
import { HANG, failureOf, held, messages, request, say, several, single, sleep, until } from './support/setup.mjs'

const chat = { model: 'mock-model', messages }
const chatFor = (client, options) => new OpenAI(client.optionsFor('openai', options)).chat.completions
const teams = (mock) => mock.requests.map(({ headers }) => headers['x-team'])
const team = (name) => ({ headers: { 'x-team': name } })

test('withOptions reaches every kind of call that starts inside it, and no other', async (t) => {
  const { mock, client } = await single(t)
  const sdk = chatFor(client)
  const batch = await client.withOptions(team('red'), async () => {
    await sleep(1)
    await client.chatCompletion(messages)
    await client.chatCompletion(request)
    await client.embeddings({ input: 'Hi' })
    await sdk.create(chat)
    await new ChatOpenAI({ model: chat.model, ...client.optionsFor('langchain') }).invoke('Hi')
    return client.batch([request])
  })
  await collect(batch)
  await client.chatCompletion(messages)
  await sdk.create(chat)
  assert.deepEqual(teams(mock), [...Array(6).fill('red'), undefined, undefined])
})

test("inner options and the call's own win, headers by their names, and undefined changes nothing", async (t) => {
  const { mock, client } = await single(t)
  const tagOf = async (options) => (await client.chatCompletion(request, options)).meta.tag
  await client.withOptions({ tag: 'outer', headers: { 'X-Team': 'red', 'x-shop': 'one' } }, async () => {
    assert.equal(await client.withOptions({ tag: 'inner', ...team('blue') }, tagOf), 'inner')
    assert.equal(await tagOf({ tag: 'own' }), 'own')
    assert.equal(await tagOf({ tag: undefined }), 'outer')
    await chatFor(client, team('green')).create(chat)
  })
  assert.deepEqual(teams(mock), ['blue', 'red', 'red', 'green'])
  assert.ok(mock.requests.every(({ headers }) => headers['x-shop'] === 'one'))
})

test("one client's options are not another's", async (t) => {
  const [one, two] = [await single(t), await single(t)]
  const askBoth = () => Promise.all([one, two].map(({ client }) => client.chatCompletion(messages)))
  await one.client.withOptions(team('red'), async () => {
    await askBoth()
    await two.client.withOptions(team('blue'), askBoth)
  })
  assert.deepEqual([teams(one.mock), teams(two.mock)], [['red', 'red'], [undefined, 'blue']])
})

test('as Express middleware, it keeps requests that overlap apart', async (t) => {
  const { client } = await single(t, {}, { latency: [0, 20], reply: ({ headers }) => headers['x-team'] })
  const sdk = chatFor(client)
  const app = express()
    .use((req, _res, next) => client.withOptions(team(req.query.team), next))
    .use(express.json())
    .post('/', async (req, res) => res.send((await sdk.create(req.body)).choices[0].message.content))
  const server = app.listen(0, '127.0.0.1')
  t.after(() => (server.close(), server.closeAllConnections()))
  await until(() => server.address())
  const init = { method: 'POST', headers: { 'content-type': 'application/json' }, body: JSON.stringify(chat) }
  const ask = async (name) => (await fetch(`http://127.0.0.1:${server.address().port}/?team=${name}`, init)).text()
  const names = [...'abcdefgh']
  assert.deepEqual(await Promise.all(names.map(ask)), names)
})

test("LangChain's embeddings, which it would queue, each keep their own options", async (t) => {
  const { mock, client } = await single(t)
  const embeddings = new OpenAIEmbeddings({ model: 'small', ...client.optionsFor('langchain') })
  await Promise.all([...'abcde'].map((name) => client.withOptions(team(name), () => embeddings.embedQuery(name))))
  assert.deepEqual(teams(mock), mock.requests.map(({ prompt }) => prompt))
})

test("an SDK's calls take providers, a deadline, a tag and fallback: false", async (t) => {
  const { a, client, details } = await several(t, { fallback: 'Sorry' }, [{ model: undefined }, { model: undefined }])
  assert.equal((await chatFor(client, { providers: ['b'], tag: 'one' }).create(chat)).choices[0].message.content, 'b')
  a.script(HANG)
  const hurried = chatFor(client, { providers: ['a'], deadline: 50, fallback: false, tag: 'two' })
  await assert.rejects(hurried.create(chat), OpenAI.APIConnectionTimeoutError)
  assert.deepEqual([details('success')[0].meta.tag, details('failure')[0].tag], ['one', 'two'])
})

test("an SDK's calls wait in the order of their priority", async (t) => {
  const first = held()
  const { mock, client } = await single(t, { limits: { maxConcurrent: 1 } }, { reply: first.reply })
  const ask = (priority) => chatFor(client, { priority }).create({ ...chat, messages: say(String(priority)) })
  const calls = [ask(5)]
  await mock.until((stats) => stats.received === 1)
  calls.push(ask(9), ask(1))
  await until(() => client.getStatus().providers[0].queued === 2)
  first.release()
  await Promise.all(calls)
  assert.deepEqual(mock.requests.map(({ prompt }) => prompt), ['5', '1', '9'])
})

test("a signal in the options aborts an SDK's call, as the SDK's own still does, and is let go", async (t) => {
  const { mock, client } = await single(t)
  const [given, own] = [new AbortController(), new AbortController()]
  const sdk = chatFor(client, { signal: given.signal })
  await sdk.create(chat)
  await collect(await sdk.create({ ...chat, stream: true }))
  mock.script(HANG, HANG, endless().reply)
  const byOwn = failureOf(sdk.create(chat, { signal: own.signal }))
  await mock.until((stats) => stats.received === 3)
  own.abort()
  assert.ok((await byOwn) instanceof OpenAI.APIUserAbortError)
  assert.equal(getEventListeners(given.signal, 'abort').length, 0)

  const byGiven = failureOf(sdk.create(chat))
  await mock.until((stats) => stats.received === 4)
  const reason = new Error('The visitor left')
  await assert.rejects(collect(await sdk.create({ ...chat, stream: true }), () => given.abort(reason)), reason)
  assert.equal((await byGiven).cause, reason)
  await mock.until((stats) => stats.aborted === 3)
  await assert.rejects(sdk.create(chat), { cause: reason })
  assert.equal(mock.stats.received, 5)
})

test('wrong options are named', async (t) => {
  const { mock, client } = await single(t)
  const { signal } = new AbortController()
  assert.throws(() => client.withOptions(() => {}), /must be an object/)
  assert.throws(() => client.withOptions({}, Promise.resolve()), /a function that starts/)
  assert.throws(() => client.optionsFor('openai', signal), /must be an object/)
  await assert.rejects(chatFor(client, { prioirty: 1 }).create(chat), { status: 400, message: /prioirty/ })
  await assert.rejects(client.withOptions({ prioirty: 1 }, () => client.chatCompletion(messages)), /prioirty/)
  await assert.rejects(client.withOptions({}, () => client.chatCompletion(request, signal)), /not the signal itself/)
  assert.equal(mock.stats.received, 0)
})
