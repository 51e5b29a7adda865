import assert from 'node:assert/strict'
import { once } from 'node:events'
import { createServer } from 'node:http'
import { test } from 'node:test'
import { inspect } from 'node:util'
import express from 'express'
import { ApiError, ProtectedClient, RetryExhaustedError, errorHandler } from 'llm-breakwater'
import { HANG, failureOf, request, say, single } from './support/setup.mjs'

test('each kind of refusal has its code, and only transient ones are retried', async (t) => {
  const cases = [
    [400, {}, 'EBADREQUEST', 1],
    [404, { code: 'model_not_found' }, 'EBADREQUEST', 1],
    [422, {}, 'EBADREQUEST', 1],
    [401, {}, 'EAUTH', 1],
    [403, {}, 'EAUTH', 1],
    [400, { message: 'Give a valid API key' }, 'EAUTH', 1],
    [402, {}, 'EQUOTA', 1],
    [429, { code: 'insufficient_quota' }, 'EQUOTA', 1],
    [400, { message: 'Sorry, your credit balance is too low' }, 'EQUOTA', 1],
    [429, { message: 'Request too large for this model', code: 'rate_limit_exceeded' }, 'EBADREQUEST', 1],
    [400, { code: 'context_length_exceeded' }, 'ECONTEXT', 1],
    [400, { code: 'content_filter' }, 'EFILTERED', 1],
    [429, {}, 'ERATELIMIT', 2],
    [429, { message: 'Tier capacity exceeded' }, 'EUPSTREAM', 2],
    [500, {}, 'EUPSTREAM', 2],
  ]
  for (const [status, fields, code, attempts] of cases) {
    const outage = { status, error: fields, headers: { 'x-request-id': 'req-1' } }
    const { client } = await single(t, { maxRetries: 1 }, { outage })
    const error = await failureOf(client.chatCompletion(request, { tag: 'order-7' }))
    const { timestamp, waitedFor, ...rest } = error
    assert.equal(waitedFor !== undefined, attempts > 1)
    const origin = { provider: 'mock-model', requestId: 'req-1', tag: 'order-7' }
    assert.deepEqual(rest, { code, status, statusCode: status, attempts, ...origin })
    assert.equal(new Date(timestamp).toISOString(), timestamp)
    assert.ok(error instanceof ApiError)
    assert.equal(error instanceof RetryExhaustedError, attempts > 1)
    assert.equal(error.name, error.constructor.name)
    assert.deepEqual({ ...error.error, ...fields }, error.error)
  }
})

test('an error inside a 200 is classed by what it says', async (t) => {
  for (const [code, expected] of [[502, 'EUPSTREAM'], [429, 'ERATELIMIT'], [402, 'EQUOTA']]) {
    const { client } = await single(t, { maxRetries: 0 }, { reply: { body: { error: { code, message: 'no' } } } })
    await assert.rejects(client.chatCompletion(request), { code: expected })
  }
})

test('no key or prompt shows, even where the provider echoes it', async (t) => {
  const prompt = 'My card number is 4111 1111 1111 1111, please refund my order'
  const echoes = [
    (text) => ({ status: 500, error: { message: `Cannot handle ${text}`, details: { seen: [text] } } }),
    (text) => ({ status: 500, body: `<html>${text}</html>` }),
    (text) => ({ body: text }),
  ]
  for (const echo of echoes) {
    const reply = ({ headers }) => echo(`${headers.authorization} ${headers['x-api-key']} ${prompt}`)
    const { client, mock, details } = await single(t, { maxRetries: 1 }, { reply })
    const headers = { 'x-api-key': 'tenant-secret-0123456789' }
    const error = await failureOf(client.chatCompletion({ messages: say(prompt) }, { headers }))
    const shown = inspect([error, details('retry'), client, client.getStatus()], { depth: 20, showHidden: true })
    for (const secret of [mock.apiKey, 'tenant-secret', '4111']) assert.ok(!shown.includes(secret), shown)
  }
})

test("an error's stack shows the caller", async (t) => {
  const { client } = await single(t, {}, { outage: 400 })
  async function checkout(asked) {
    await client.chatCompletion(asked)
  }
  for (const asked of [request, {}, { big: 1n }]) assert.match((await failureOf(checkout(asked))).stack, /checkout/)
})

test('an ApiError made by hand takes its code from its status', () => {
  const codes = [429, 401, 400, 503, undefined].map((status) => new ApiError('no', status).code)
  assert.deepEqual(codes, ['ERATELIMIT', 'EAUTH', 'EBADREQUEST', 'EUPSTREAM', 'EUPSTREAM'])
})

test("errorHandler answers with the app's own status, and none of the provider's words", async (t) => {
  let run
  const app = express()
    .get('/', async (_req, res) => res.json(await run()))
    .use(errorHandler())
    .use((error, _req, res, _next) => res.status(418).json({ error: { code: error.message } }))
  const server = app.listen(0, '127.0.0.1')
  t.after(() => server.close().closeAllConnections())
  await once(server, 'listening')
  const get = async () => {
    const response = await fetch(`http://127.0.0.1:${server.address().port}`)
    const { error } = await response.json()
    assert.doesNotMatch(JSON.stringify(error), /internal detail|mock-model/)
    return [response.status, error.code, response.headers.get('retry-after')]
  }
  const cases = [
    [{ status: 429, headers: { 'retry-after': '7' } }, [503, 'ERATELIMIT', '7']],
    [{ status: 429 }, [503, 'ERATELIMIT', '1']],
    [{ status: 401 }, [502, 'EAUTH', null]],
    [{ status: 402 }, [502, 'EQUOTA', null]],
    [{ status: 404 }, [502, 'EBADREQUEST', null]],
    [{ status: 500 }, [502, 'EUPSTREAM', null]],
    [{ status: 400 }, [400, 'EBADREQUEST', null]],
    [{ fault: 'hang' }, [504, 'ETIMEDOUT', null]],
  ]
  for (const [reply, expected] of cases) {
    const outage = reply.fault ? reply : { ...reply, error: { message: 'internal detail' } }
    const { client } = await single(t, { maxRetries: 0, timeout: reply.fault && 20 }, { outage })
    run = () => client.chatCompletion(request)
    assert.deepEqual(await get(), expected)
  }
  run = () => Promise.reject(new Error('mine'))
  assert.deepEqual(await get(), [418, 'mine', null])
})

test('a 429 whose limit is zero is not waited out', async (t) => {
  const { client, mock } = await single(t)
  mock.script({ status: 429, headers: { 'x-ratelimit-limit-req-minute': '0' } })
  await assert.rejects(client.chatCompletion(request), { code: 'EQUOTA', attempts: 1 })
})

test('a wrong path or scheme in baseURL is named as the likely cause', async (t) => {
  const { client, mock } = await single(t)
  mock.script({ status: 404, body: '404 page not found' }, { status: 404, error: { code: 'model_not_found' } })
  assert.match((await failureOf(client.chatCompletion(request))).message, /is baseURL right/)
  assert.doesNotMatch((await failureOf(client.chatCompletion(request))).message, /baseURL/)
  const secure = new ProtectedClient({ baseURL: mock.baseURL.replace('http', 'https'), model: 'm', maxRetries: 0 })
  const message = /\(at 127\.0\.0\.1:\d+\); should baseURL start with http:/
  await assert.rejects(secure.chatCompletion(request), { code: 'ENETWORK', message })
})

test('a deadline says what the call was waiting for', async (t) => {
  const { client, mock } = await single(t, { whenOpen: 'wait', limits: { maxConcurrent: 1 } }, { outage: HANG })
  const timesOut = (message) =>
    assert.rejects(client.chatCompletion(request, { deadline: 20 }), { code: 'ETIMEDOUT', message })
  const first = failureOf(client.chatCompletion(request))
  await mock.until((stats) => stats.received === 1)
  await timesOut(/had not been sent this call when the deadline of 20 ms passed.*limits\.maxConcurrent/)
  client.openCircuit()
  await timesOut(/had an open circuit when the deadline of 20 ms passed/)
  await Promise.all([client.shutdown({ timeout: 0 }), first])
})

test('an error status whose body stalls is not waited for until the timeout', async (t) => {
  const server = createServer((_, res) => res.writeHead(503).write('{')).listen(0, '127.0.0.1')
  t.after(() => server.close().closeAllConnections())
  await once(server, 'listening')
  const baseURL = `http://127.0.0.1:${server.address().port}`
  const client = new ProtectedClient({ baseURL, model: 'm', maxRetries: 0 })
  await assert.rejects(client.chatCompletion(request), { code: 'EUPSTREAM', status: 503 })
})
