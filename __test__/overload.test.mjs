// More calls than the limit allows: all that fit are answered, and the rest are told so and cost nothing.
import assert from 'node:assert/strict'
import { describe, test } from 'node:test'
import { ProtectedClient, errorHandler } from 'llm-breakwater'
import { serve } from './support/metrics.mjs'
import { failureOf, held, messages, outcomeOf, request, say } from './support/setup.mjs'
import { several, single, statusOf, times, until } from './support/setup.mjs'

const OPTIONS = { concurrency: true, timeout: 60_000 }

/** A client with one slot, which a call holds until `release()`. */
async function occupied(t, options) {
  const { reply, release } = held()
  const setup = await single(t, { limits: { maxConcurrent: 1 }, ...options }, { reply })
  const holder = setup.client.chatCompletion(messages, undefined, { maxWait: Infinity })
  await setup.mock.until(({ inFlight }) => inFlight === 1)
  return { ...setup, release, holder }
}

describe('maxWait', OPTIONS, () => {
  test('ends a wait in line, and never cuts an answer', async (t) => {
    const { client, mock, holder, release } = await occupied(t, { maxWait: 50 })
    const { code, attempts, waitedFor } = await failureOf(client.chatCompletion(request))
    assert.deepEqual([code, attempts, waitedFor], ['ERATELIMIT', 0, 'givenConcurrency'])
    release()
    await holder

    mock.set({ reply: { content: 'slow', delay: 300 } })
    assert.equal(await client.chatCompletion(messages), 'slow')
  })

  test("a call's own wins over the client's", async (t) => {
    const { client, release } = await occupied(t, { maxWait: 20 })
    const patient = client.chatCompletion(request, { maxWait: 30_000 })
    await failureOf(client.chatCompletion(request, { maxWait: 100 }))
    release()
    const { meta } = await patient
    assert.deepEqual([meta.waitedFor, meta.queued >= 90], ['givenConcurrency', true])
  })

  test('0 sends a call that need not wait, and refuses one that must', async (t) => {
    const { client, holder, release } = await occupied(t, { maxWait: 0 })
    assert.equal(await outcomeOf(client.chatCompletion(request)), 'ERATELIMIT')
    release()
    await holder
    assert.equal((await client.chatCompletion(request)).meta.waitedFor, undefined)
  })

  test('counts the waits between retries, and leaves the call its own error', async (t) => {
    const { client } = await single(t, { maxWait: 1000, baseDelay: 400, jitterFactor: 0 }, { outage: 503 })
    const { code, status, attempts } = await failureOf(client.chatCompletion(request))
    assert.deepEqual([code, status, attempts], ['EUPSTREAM', 503, 2])
  })

  test('ends a wait for an open circuit', async (t) => {
    const { client } = await single(t, { whenOpen: 'wait', maxWait: 50 })
    client.openCircuit()
    const { code, waitedFor } = await failureOf(client.chatCompletion(request))
    assert.deepEqual([code, waitedFor], ['EOPENBREAKER', 'circuit'])
  })

  test('that is no time is named', async (t) => {
    const { client, mock } = await single(t)
    for (const maxWait of ['10s', -1, NaN]) {
      assert.throws(() => new ProtectedClient({ ...mock.endpoint, maxWait }), { name: 'TypeError', message: /maxWait/ })
      await assert.rejects(client.chatCompletion(request, { maxWait }), { code: 'EINVALID', message: /maxWait/ })
    }
  })
})

describe('a rush past the limit', OPTIONS, () => {
  /** The outcomes in the order in which they came. */
  async function rush(client, count, sent = request) {
    const outcomes = []
    const call = () => client.chatCompletion(sent).then(({ meta }) => meta, (error) => error)
    await Promise.all(times(count, async () => outcomes.push(await call())))
    return outcomes
  }

  for (const [name, options, limits] of [
    ['given', { limits: { rpm: 300 } }, {}],
    ['advertised', {}, { tpm: 30_000, tokensLeft: 200 }],
  ]) {
    for (const bound of ['maxWait', 'deadline']) {
      test(`that is ${name} is refused on arrival where ${bound} leaves no time`, async (t) => {
        const { client } = await single(t, { ...options, [bound]: 3000 }, { limits })
        // Either limit lets five such calls through in a second.
        const sized = { messages: say('word '.repeat(80)) }
        await client.chatCompletion(sized)
        const outcomes = await rush(client, 200, sized)
        const refused = outcomes.filter(({ code }) => code === 'ERATELIMIT')
        const answered = outcomes.filter(({ source }) => source === 'provider')

        assert.ok(answered.length >= 10 && refused.length >= 100, `${answered.length} and ${refused.length}`)
        assert.ok(outcomes.indexOf(refused[99]) < outcomes.indexOf(answered[9]), 'refusals come before the line moves')
        for (const { attempts, retryAfter } of refused.slice(0, 100)) {
          assert.ok(attempts === 0 && retryAfter > 0 && retryAfter < 10_000, `${attempts}, ${retryAfter}`)
        }
      })
    }
  }

  test('loses nothing if it fits its deadline', async (t) => {
    const limits = { rpm: 3000, burst: 10, headers: false }
    const { client } = await single(t, { deadline: 20_000 }, { limits, latency: 100 })
    assert.deepEqual((await rush(client, 100)).filter(({ source }) => source !== 'provider'), [])
  })

  test('gets the fallback, streams too, once every provider is full', async (t) => {
    const limits = { rpm: 6 }
    const { client, received, details } = await several(t, { preset: 'realtime', maxWait: 5000, fallback: 'Busy' }, [{ limits }, { limits }])
    const outcomes = await rush(client, 10)
    assert.deepEqual(outcomes.map(({ provider }) => provider ?? 'none').sort(), ['a', 'b', ...times(8, () => 'none')])
    const stream = await client.chatCompletion({ messages, stream: true })
    assert.deepEqual([await outcomeOf(stream.finalCompletion()), stream.meta.source], ['Busy', 'fallback'])
    assert.deepEqual([received(), details('fallback').length], [[1, 1], 9])
    assert.equal(client.getStatus().state, 'closed')
  })

  test("tells the app's own client when to come back", async (t) => {
    const { client } = await single(t, { limits: { rpm: 2 }, maxWait: 1000 })
    await client.chatCompletion(request)
    const error = await failureOf(client.chatCompletion(request))
    assert.deepEqual([error.code, error.waitedFor], ['ERATELIMIT', 'givenRequests'])
    assert.ok(error.retryAfter > 20_000 && error.retryAfter <= 31_000, `${error.retryAfter}`)

    const { origin } = await serve(t, (req, res) => errorHandler()(error, req, res, assert.fail))
    const { status, headers } = await fetch(origin)
    assert.deepEqual([status, Number(headers.get('retry-after'))], [503, Math.ceil(error.retryAfter / 1000)])
  })
})

describe('lanes in the status', OPTIONS, () => {
  test('show each model in use, and what holds its line', async (t) => {
    const { client, mock } = await single(t, { limits: { rpm: 2 } })
    await client.chatCompletion(messages, 'busy')
    await client.chatCompletion(messages, 'other')
    const waiting = failureOf(client.chatCompletion(messages, 'busy'))
    await until(() => statusOf(client).queued === 1)

    const lanes = Object.fromEntries(statusOf(client).lanes.map(({ model, ...lane }) => [model, lane]))
    const { expectedWait, ...busy } = lanes.busy
    assert.deepEqual(busy, { state: 'closed', limits: { rpm: 2 }, queued: 1, inFlight: 0, waitingFor: 'givenRequests' })
    assert.ok(expectedWait > 45_000 && expectedWait <= 62_000, `${expectedWait}`)
    assert.deepEqual([lanes.other.queued, lanes.other.waitingFor], [0, undefined])
    assert.ok(!JSON.stringify(client.getStatus()).includes(mock.apiKey))
    await client.shutdown({ timeout: 0 })
    await waiting
  })

  test('expect no wait where there is room', async (t) => {
    const { client } = await single(t)
    await client.chatCompletion(messages)
    const idle = { model: 'mock-model', state: 'closed', limits: {}, queued: 0, inFlight: 0, expectedWait: 0 }
    assert.deepEqual(statusOf(client).lanes, [idle])
  })
})
