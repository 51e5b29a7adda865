import assert from 'node:assert/strict'
import { test } from 'node:test'
import { ASK, startClient } from './support/metrics.mjs'
import { failureOf, inTurn, statusOf, times, until } from './support/setup.mjs'

const NO_CREDIT = { status: 429, body: { error: { code: 'insufficient_quota', message: 'You exceeded your quota' } } }
const outline = (client) => [client.getStatus().ready, statusOf(client).health, statusOf(client).reason]

for (const [reply, reason] of [
  [401, 'refuses the key'],
  [NO_CREDIT, 'is out of credit'],
  [503, 'answers with errors'],
]) {
  test(`a provider that ${reason} makes the client unready, until a trial is due`, async (t) => {
    const { client, main } = await startClient(t, { maxRetries: 0, circuitBreaker: { resetTimeout: 1500 } })
    assert.deepEqual(outline(client), [true, 'unknown', undefined])
    main.script(...times(5, () => reply))
    await inTurn(client, 5)
    assert.deepEqual(outline(client), [false, 'unhealthy', reason])
    await until(() => client.getStatus().ready)
    await client.chatCompletion(ASK)
    assert.deepEqual(outline(client), [true, 'healthy', undefined])
  })
}

test('403s count against the key only if a probe gets one too', async (t) => {
  const { client, main } = await startClient(t)
  main.script(403, 403, 403)
  await inTurn(client, 3)
  await until(() => main.requests.length === 4 && statusOf(client).inFlight === 0)
  assert.equal(client.getStatus().ready, true)
  await client.chatCompletion(ASK)
  main.script(403, 403, 403, 403)
  await inTurn(client, 3)
  await until(() => !client.getStatus().ready)
  assert.equal(statusOf(client).reason, 'refuses the key')
})

test("a caller's own key, one refused model or one refusing provider leaves the client ready", async (t) => {
  const { client, main } = await startClient(t, {}, { main: { model: undefined } })
  await client.chatCompletion({ ...ASK, model: 'small' })
  main.script(401, 401)
  await failureOf(client.chatCompletion({ ...ASK, model: 'small' }, { headers: { authorization: 'Bearer theirs' } }))
  await failureOf(client.chatCompletion({ ...ASK, model: 'forbidden' }))
  assert.deepEqual(outline(client), [true, 'healthy', undefined])

  const pair = await startClient(t, {}, { main: {}, backup: {} })
  pair.main.script(401)
  await pair.client.chatCompletion(ASK)
  assert.deepEqual(outline(pair.client), [true, 'unhealthy', 'refuses the key'])
})

test('a client that is held open or shutting down is not ready', async (t) => {
  const { client } = await startClient(t)
  client.openCircuit()
  assert.deepEqual(outline(client), [false, 'unhealthy', 'was opened by hand'])
  client.closeCircuit()
  assert.equal(client.getStatus().ready, true)
  const done = client.shutdown()
  assert.equal(client.getStatus().ready, false)
  await done
})

test('the status shows a Redis that is out of reach, which leaves the client ready', async (t) => {
  assert.equal((await startClient(t)).client.getStatus().redis, undefined)
  const { client } = await startClient(t, { redis: 'redis://127.0.0.1:1' })
  await until(() => !/yet/.test(client.getStatus().redis.reason))
  const { ready, redis } = client.getStatus()
  assert.deepEqual([ready, redis.connected], [true, false])
  assert.match(redis.reason, /^Redis /)
})

test("a call that times out after a long wait in line names the limit, and not only the provider", async (t) => {
  const { client, main } = await startClient(t, {}, { main: { limits: { maxConcurrent: 1 } } })
  main.script({ delay: 400 }, { fault: 'hang' })
  const [, error] = await Promise.all([client.chatCompletion(ASK), failureOf(client.chatCompletion(ASK, { deadline: 1500 }))])
  assert.equal(error.waitedFor, 'givenConcurrency')
  assert.match(error.message, /It waited \d+ ms in this client's line.*raise limits\.maxConcurrent/)
})
