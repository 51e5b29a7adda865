// `apiKey` as a function, and `account`.
import assert from 'node:assert/strict'
import { AsyncLocalStorage } from 'node:async_hooks'
import { randomUUID } from 'node:crypto'
import { test } from 'node:test'
import { inspect } from 'node:util'
import { ProtectedClient } from 'llm-breakwater'
import { inChild } from './support/child.mjs'
import { failureOf, held, messages, request, several, single, sleep, startMock, times } from './support/setup.mjs'

const keysSent = ({ requests }) => requests.map(({ headers }) => headers.authorization.slice('Bearer '.length))
/** A port may be used again, and functions without an account share the lane of their URL. */
const asking = (apiKey) => ({ apiKey, account: randomUUID() })

test('a queued call is sent with the token of that moment', async (t) => {
  let token = 'first'
  const { mock, client } = await single(t, { ...asking(async () => `${token}\n`), limits: { maxConcurrent: 1 } })
  const { reply, release } = held()
  mock.set({ reply })
  const calls = times(3, () => client.chatCompletion(messages))
  await mock.until(({ received }) => received === 1)
  token = 'second'
  release()
  await Promise.all(calls)
  assert.deepEqual(keysSent(mock), ['first', 'second', 'second'])
})

test('after a 401, or a 403 for an expired token, it is asked once more', async (t) => {
  let number = 0
  const { mock, client, seen } = await single(t, { ...asking(() => `token-${++number}`), maxRetries: 0 })
  for (const refusal of [401, { status: 403, body: { message: 'Bearer Token has expired' } }]) {
    mock.script(refusal)
    assert.equal(await client.chatCompletion(messages), 'echo: hi')
  }
  mock.script(401, 401, 403)
  for (const attempts of [2, 1]) {
    const error = await failureOf(client.chatCompletion(messages))
    assert.deepEqual([error.code, error.attempts], ['EAUTH', attempts])
  }
  assert.deepEqual(keysSent(mock), times(7, (index) => `token-${index + 1}`))
  assert.deepEqual(seen('retry'), [])
})

test('one that throws fails over, and its error is the cause and not in the message', async (t) => {
  const thrown = new Error('client secret hunter2 was refused')
  const { client, details, received } = await several(t, { maxRetries: 0 }, [asking(() => Promise.reject(thrown)), {}])
  assert.equal(await client.chatCompletion(messages), 'b')
  assert.equal(details('failover')[0].error.cause, thrown)

  const error = await failureOf(client.chatCompletion(request, { providers: ['a'] }))
  assert.deepEqual([error.code, error.provider, error.cause], ['EAUTH', 'a', thrown])
  assert.doesNotMatch(error.message + JSON.stringify(error), /hunter2/)
  assert.deepEqual(received(), [0, 1])
})

test('the fallback stands in when no key is to be had', async (t) => {
  const { client } = await single(t, { ...asking(() => assert.fail()), maxRetries: 0, fallback: 'Sorry' })
  assert.equal(await client.chatCompletion(messages), 'Sorry')
})

test('what is no key is named', async (t) => {
  for (const [returned, words] of [
    [{ token: 'secret' }, /returned a value of type object, not a string/],
    [undefined, /returned undefined, not a string/],
    ['Bearer secret', /starts with 'Bearer'/],
    ['se\ncret', /line break/],
  ]) {
    const { client } = await single(t, { ...asking(() => returned), maxRetries: 0 })
    const { message } = await failureOf(client.chatCompletion(messages))
    assert.match(message, words)
    assert.doesNotMatch(message, /cret/)
  }
})

test('a token is redacted, however many have come since', async (t) => {
  const { mock, client } = await single(t, asking(() => randomUUID()))
  const { reply, release } = held()
  mock.set({ reply: ({ number }) => (number === 1 ? reply() : 'ok') })
  const failing = failureOf(client.chatCompletion(messages))
  await mock.until(({ received }) => received === 1)
  for (let count = 0; count < 20; count++) await client.chatCompletion(messages)
  const tokens = [keysSent(mock)[0], keysSent(mock)[20]]
  release({ status: 400, error: { message: `Bad: ${tokens.join(' and ')}` } })
  const shown = inspect(await failing, { showHidden: true, depth: 9 })
  assert.match(shown, /Bad: \[redacted\]/)
  for (const token of tokens) assert.ok(!shown.includes(token), shown)
})

test('calls share an asking within one entry only, outside their async context', async (t) => {
  const [mock, storage, stores] = [await startMock(t), new AsyncLocalStorage(), []]
  const clientOf = (tenant) => {
    const apiKey = async () => (stores.push(storage.getStore()), await sleep(200), tenant)
    return storage.run(tenant, () => new ProtectedClient({ ...mock.endpoint, apiKey }))
  }
  const call = (client, tenant) => storage.run(tenant, () => client.chatCompletion([{ role: 'user', content: tenant }]))
  await Promise.all(['x', 'y'].flatMap((tenant) => times(5, call.bind(null, clientOf(tenant), tenant))))
  assert.deepEqual(keysSent(mock), mock.requests.map(({ prompt }) => prompt))
  assert.ok(stores.length < 10 && stores.every((store) => store === undefined), inspect(stores))
})

test("a call's own key is sent without asking", async (t) => {
  const { mock, client } = await single(t, asking(() => assert.fail()))
  await client.chatCompletion(request, { headers: { authorization: 'Bearer own' } })
  assert.deepEqual(keysSent(mock), ['own'])
})

test('an account joins keys, and parts functions', async (t) => {
  const mock = await startMock(t)
  const sharesLane = (maxConcurrent, first, second) => {
    const endpoint = { ...mock.endpoint, model: `model-${maxConcurrent}` }
    const clients = [{ ...first, limits: { maxConcurrent } }, second].map((own) => new ProtectedClient({ ...endpoint, ...own }))
    return clients[1].getStatus().providers[0].limits.maxConcurrent === maxConcurrent
  }
  assert.ok(sharesLane(1, { apiKey: 'a', account: 'org' }, { apiKey: () => 'b', account: 'org' }))
  assert.ok(sharesLane(2, { apiKey: () => 'a' }, { apiKey: () => 'b' }))
  assert.ok(!sharesLane(3, { apiKey: () => 'a', account: 'x' }, { apiKey: () => 'a', account: 'y' }))
  assert.ok(!sharesLane(4, { apiKey: 'a' }, { apiKey: 'b' }))
  assert.ok(sharesLane(5, { headers: { 'api-key': 'a' }, account: 'org' }, { headers: { 'api-key': 'b' }, account: 'org' }))
})

test('a function that hangs keeps no process alive, and none keeps its client', async (t) => {
  const { endpoint } = await startMock(t)
  async function main(endpoint) {
    let isCollected = false
    const registry = new FinalizationRegistry(() => (isCollected = true))
    const callAndDrop = () => {
      const client = new ProtectedClient({ ...endpoint, apiKey: () => client.getStatus().state })
      registry.register(client, 0)
      return client.chatCompletion(messages)
    }
    const answer = await callAndDrop()
    while (!isCollected) await sleep(10).then(globalThis.gc)
    const hung = new ProtectedClient({ ...endpoint, apiKey: () => new Promise(() => {}), healthCheck: true })
    return [answer, await hung.chatCompletion({ messages }, { deadline: 50 }).catch(({ code }) => code)]
  }
  assert.deepEqual(await inChild(main, endpoint), ['echo: hi', 'ETIMEDOUT'])
})
