// No one call, caller or model may shut out the others.
import assert from 'node:assert/strict'
import { describe, test } from 'node:test'
import { ProtectedClient } from 'llm-breakwater'
import { assertAnswered, fleetTest, mockFor, redisFor, startFleet } from './support/fleet.mjs'
import { HANG, failureOf, held, inTurn, messages, outcomeOf, request, say } from './support/setup.mjs'
import { several, single, sleep, startMock, statusOf, times, until } from './support/setup.mjs'

const laneOf = (client, model) => statusOf(client).lanes.find((lane) => lane.model === model)
const OPTIONS = { concurrency: true, timeout: 60_000 }

describe('a request that the provider will not take', OPTIONS, () => {
  for (const [name, refusal] of [
    ['a bare 429', 429],
    ['a 429 with Retry-After', { status: 429, headers: { 'retry-after': '1' } }],
  ]) {
    test(`fails alone if it always gets ${name}`, async (t) => {
      const reply = ({ prompt }) => (prompt === 'refused' ? refusal : undefined)
      const { client, mock } = await single(t, { baseDelay: 20 }, { reply })
      const refused = failureOf(client.chatCompletion(say('refused'), undefined, { priority: 1 }))
      await mock.until(({ rateLimited }) => rateLimited > 0)

      const others = times(20, () => client.chatCompletion(messages))
      assert.deepEqual(await Promise.all(others), times(20, () => 'echo: hi'))
      // Calls keep coming, so the key is never idle for long enough to excuse the refusals.
      let error
      void refused.then((failure) => (error = failure))
      while (!error) assert.equal(await sleep(50).then(() => client.chatCompletion(messages)), 'echo: hi')
      assert.equal(error.code, 'ERATELIMIT')
      assert.equal(statusOf(client).state, 'closed')
    })
  }

  test("a 429 for the flex tier pauses no call of another tier, and flex's next call still waits", async (t) => {
    const refusal = { status: 429, headers: { 'retry-after': '30' } }
    const reply = ({ body }) => (body.service_tier === 'flex' ? refusal : undefined)
    const { client, mock } = await single(t, {}, { reply })
    const call = (service_tier) => outcomeOf(client.chatCompletion({ messages, service_tier }, { deadline: 10_000 }))

    assert.deepEqual([await call('flex'), await call('flex')], ['ERATELIMIT', 'ERATELIMIT'])
    assert.equal(mock.stats.rateLimited, 1)
    for (const tier of [undefined, 'auto', 'default', 'priority']) assert.equal(await call(tier), 'echo: hi', tier)
  })

  test('the provider decides on a prompt that we take to be over its advertised limit', async (t) => {
    const { client, mock } = await single(t, {}, { limits: { tpm: 10_000 } })
    const large = say('word '.repeat(20_000))
    await client.chatCompletion(messages)

    const error = await failureOf(client.chatCompletion(large))
    assert.match(error.message, /Request too large/)
    assert.deepEqual([error.status, error.attempts], [429, 1])
    assert.equal(await client.chatCompletion(messages, undefined, { maxWait: 5000 }), 'echo: hi')

    mock.set({ limits: { tpm: 1_000_000, tokensLeft: 1_000_000 } })
    assert.match(await client.chatCompletion(large), /^echo: word/)
  })
})

describe("a caller's impatience", OPTIONS, () => {
  for (const impatience of [{ timeout: 20 }, { deadline: 20 }]) {
    const [name] = Object.keys(impatience)
    for (const stream of [false, true]) {
      test(`its own ${name} opens no circuit${stream ? ', in a stream' : ''}`, async (t) => {
        const reply = ({ prompt }) => (prompt === 'slow' ? HANG : undefined)
        const { client, seen } = await single(t, {}, { reply })
        for (let call = 0; call < 12; call++) {
          const slow = { messages: say('slow'), stream }
          await assert.rejects(client.chatCompletion(slow, impatience), { code: 'ETIMEDOUT' })
        }
        assert.deepEqual(seen('open'), [])
        assert.equal(await client.chatCompletion(messages), 'echo: hi')
      })
    }
  }

  test('does not fail a half-open trial', async (t) => {
    const { client, mock, seen } = await single(t, { circuitBreaker: { failureThreshold: 1, resetTimeout: 20 } })
    mock.script(402, HANG)
    await inTurn(client, 1)
    await until(() => seen('halfOpen').length)
    await assert.rejects(client.chatCompletion(request, { deadline: 300 }), { code: 'ETIMEDOUT' })
    assert.deepEqual(seen('open'), ['open'])
  })

  test("is not the client's own timeout, which still opens it", async (t) => {
    const { client } = await single(t, { timeout: 100, maxRetries: 0 }, { outage: HANG })
    assert.deepEqual(await inTurn(client, 6), [...times(5, () => 'ETIMEDOUT'), 'EOPENBREAKER'])
  })

  fleetTest('opens no circuit in another process', async (t) => {
    const reply = ({ prompt }) => (prompt === 'slow' ? HANG : undefined)
    const [redis, mock] = await Promise.all([redisFor(t), mockFor(t, { reply })])
    const [impatient, other] = await startFleet(t, 2, { ...mock.endpoint, redis: redis.url, baseDelay: 1 })
    for (const impatience of [{ timeout: 50 }, { deadline: 50 }]) {
      const outcomes = await impatient.series(6, { content: 'slow', ...impatience })
      assert.deepEqual(outcomes.map(({ code }) => code), times(6, () => 'ETIMEDOUT'))
    }
    assertAnswered(await other.series(5))
    assert.deepEqual([...impatient.events, ...other.events].filter(({ name }) => name === 'open'), [])
  })
})

describe('a circuit for each model', OPTIONS, () => {
  for (const [name, fault] of [
    ['answers 503', 503],
    ['is out of quota', { status: 429, error: { code: 'insufficient_quota', type: 'insufficient_quota' } }],
  ]) {
    test(`a model that ${name} shuts no other`, async (t) => {
      const { client, mock } = await single(
        t,
        { maxRetries: 0, circuitBreaker: { resetTimeout: 60_000 } },
        { reply: ({ body }) => (body.model === 'broken' ? fault : undefined) },
      )
      const call = (model) => outcomeOf(client.chatCompletion({ model, messages }))
      assert.equal(await call('sound'), 'echo: hi')
      for (let calls = 0; calls < 6; calls++) await call('broken')
      const received = mock.stats.received

      assert.notEqual(await call('broken'), 'echo: hi')
      assert.equal(mock.stats.received, received)
      assert.deepEqual([await call('sound'), await call('new')], ['echo: hi', 'echo: hi'])
      assert.deepEqual([laneOf(client, 'broken').state, laneOf(client, 'sound').state], ['open', 'closed'])
      assert.equal(client.getStatus().isOpen, false)
    })
  }

  test('opening by hand shuts every model, used or not, and closing opens them all', async (t) => {
    const { client } = await single(t)
    const calls = () => Promise.all(['used', 'new'].map((model) => outcomeOf(client.chatCompletion({ model, messages }))))
    await client.chatCompletion(messages, 'used')
    client.openCircuit()
    assert.deepEqual(await calls(), ['EOPENBREAKER', 'EOPENBREAKER'])
    client.closeCircuit()
    assert.deepEqual(await calls(), ['echo: hi', 'echo: hi'])
  })
})

describe("a call's own headers", OPTIONS, () => {
  const PLAIN = ['x-portkey-trace-id', 'Idempotency-Key', 'x-idempotency-key', 'x-cache-key', 'x-author', 'x-max-tokens']
  const CREDENTIALS = ['Authorization', 'x-api-key', 'x-portkey-virtual-key', 'x-auth-token', 'helicone-auth', 'x-client-secret']

  test('only a credential is kept from going to several providers', async (t) => {
    const { client } = await several(t)
    const call = (name) => outcomeOf(client.chatCompletion(request, { headers: { [name]: 'a-value-of-its-own' } }))
    for (const name of PLAIN) assert.equal(await call(name), 'a', name)
    for (const name of CREDENTIALS) assert.equal(await call(name), 'EINVALID', name)
  })

  test('the limits hold for calls that each have a trace id', async (t) => {
    const { client, mock } = await single(t, { limits: { maxConcurrent: 2 } }, { latency: 20 })
    await Promise.all(times(12, (id) => client.chatCompletion(request, { headers: { 'x-portkey-trace-id': `t${id}` } })))
    assert.equal(mock.stats.maxInFlight, 2)
  })

  test('one that only looks like a key is still kept out of errors', async (t) => {
    const { client, mock } = await single(t)
    const value = 'c2VjcmV0LWVub3VnaA-0123456789'
    mock.script({ status: 400, error: { message: `Bad header ${value}` } })
    const error = await failureOf(client.chatCompletion(request, { headers: { 'x-portkey-config': value } }))
    assert.match(error.message, /Bad header/)
    assert.ok(!`${error.message}${JSON.stringify(error.error)}`.includes(value))
  })
})

describe('half-open trials', OPTIONS, () => {
  test('a stream passes when it ends, so a provider that cuts them all gets one call at a time', async (t) => {
    const { client, a, seen } = await several(t, { circuitBreaker: { resetTimeout: 50 } })
    a.set({ reply: { content: 'cut after its first word', fault: 'cut' } })
    const call = () => outcomeOf(client.chatCompletion({ messages, stream: true }).then((it) => it.finalCompletion()))
    while (seen('open').length === 0) await call()

    for (let trial = 1; trial <= 3; trial++) {
      await until(() => seen('halfOpen').length === trial)
      assert.equal(await call(), 'ESTREAM')
    }
    assert.deepEqual(seen('close'), [])

    a.set({ reply: 'a' })
    await until(() => seen('halfOpen').length === 4)
    assert.equal(await call(), 'a')
    assert.deepEqual(seen('close'), ['close'])
  })

  test('a call that waits in line holds none, so an urgent call can take it', async (t) => {
    const mock = await startMock(t)
    const options = { ...mock.endpoint, limits: { maxConcurrent: 1 } }
    const client = new ProtectedClient({ ...options, circuitBreaker: { failureThreshold: 1, resetTimeout: 20 } })
    mock.script(402)
    await inTurn(client, 1)
    await until(() => client.getStatus().state === 'halfOpen')

    const { reply, release } = held()
    mock.set({ reply: (sent) => (sent.prompt === 'holder' ? reply() : undefined) })
    const holder = new ProtectedClient(options).chatCompletion(say('holder'))
    await mock.until(({ inFlight }) => inFlight === 1)
    const waiting = outcomeOf(client.chatCompletion({ messages: say('waiting') }))
    await until(() => statusOf(client).queued === 1)
    const urgent = outcomeOf(client.chatCompletion({ messages: say('urgent') }, { priority: 1 }))
    await until(() => client.getStatus().stats.fires === 3)
    release()

    await Promise.all([holder, waiting])
    assert.deepEqual([await urgent, mock.requests[2].prompt], ['echo: urgent', 'urgent'])
    assert.equal(client.getStatus().state, 'closed')
  })
})

describe('a full queue', OPTIONS, () => {
  /** One call is in flight and held, and two more may wait. */
  async function blocked(t, queue = { maxSize: 2 }) {
    const { reply, release } = held()
    const setup = await single(t, { queue, limits: { maxConcurrent: 1 } }, { reply })
    void setup.client.chatCompletion(messages)
    await setup.mock.until(({ inFlight }) => inFlight === 1)
    const call = (priority, content = 'x'.repeat(1000)) =>
      outcomeOf(setup.client.chatCompletion({ messages: say(content) }, { priority }))
    return { ...setup, release, call }
  }

  for (const queue of [{ maxSize: 2 }, { maxBytes: 2500 }]) {
    test(`the latest of the least urgent makes room, within ${Object.keys(queue)}`, async (t) => {
      const { call, release, seen } = await blocked(t, queue)
      const [earlier, later, urgent] = [call(9), call(9), call(1)]
      assert.equal(await later, 'EQUEUEFULL')
      assert.equal(await call(9), 'EQUEUEFULL')
      release()
      assert.deepEqual(await Promise.all([earlier, urgent]), ['held', 'held'])
      assert.deepEqual(seen('reject'), ['reject', 'reject'])
    })
  }

  test('nobody is put out for a call that could never fit', async (t) => {
    const { call, release } = await blocked(t, { maxBytes: 2500 })
    const waiting = [call(9), call(9)]
    assert.equal(await call(1, 'x'.repeat(3000)), 'EQUEUEFULL')
    release()
    assert.deepEqual(await Promise.all(waiting), ['held', 'held'])
  })

  test("a batch's items are never put out, and take no room from other calls", async (t) => {
    const { client, call, release } = await blocked(t)
    const results = (async () => {
      const errors = []
      for await (const { error } of client.batch(times(10, () => request))) errors.push(error)
      return errors
    })()
    await until(() => statusOf(client).queued === 10)
    const others = [call(9), call(1)]
    await until(() => statusOf(client).queued === 12)
    release()
    assert.deepEqual(await Promise.all(others), ['held', 'held'])
    assert.deepEqual(await results, times(10, () => undefined))
  })
})
