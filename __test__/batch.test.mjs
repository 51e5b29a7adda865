import assert from 'node:assert/strict'
import { test } from 'node:test'
import { held, messages, say, several, single, sleep, times, until, warnings } from './support/setup.mjs'

const request = (item) => ({ messages: say(`${item}`) })
const numbers = (count) => times(count, (n) => n)
const outcomeOf = ({ response, error }) => response?.choices[0].message.content ?? error.code ?? error
const echoes = (count) => times(count, (n) => `echo: ${n}`)

/** The results by index, and what the batch threw. */
async function drain(batch) {
  const results = []
  try {
    for await (const result of batch) {
      assert.equal(results[result.index], undefined)
      results[result.index] = result
    }
    return { results, outcomes: results.map(outcomeOf) }
  } catch (thrown) {
    return { results, outcomes: results.map(outcomeOf), thrown }
  }
}

function counting(limit = Infinity) {
  const source = { pulled: 0, isClosed: false }
  source[Symbol.iterator] = function* () {
    try {
      while (source.pulled < limit) yield source.pulled++
    } finally {
      source.isClosed = true
    }
  }
  return source
}

test('any iterable gives one result for each item', async (t) => {
  const { client } = await single(t, {}, { latency: [0, 5] })
  const slowly = async function* () {
    for (const n of numbers(20)) yield sleep(1, n)
  }
  for (const items of [numbers(20), new Set(numbers(20)), counting(20), slowly()]) {
    const { results, outcomes } = await drain(client.batch(items, { request, window: 7, tag: 'nightly' }))
    assert.deepEqual([outcomes, results.map(({ item }) => item)], [echoes(20), numbers(20)])
    assert.equal(results[0].response.meta.tag, 'nightly')
  }
  assert.deepEqual(await drain(client.batch([])), { results: [], outcomes: [] })
})

test('items may be chat or embedding requests themselves', async (t) => {
  const { client } = await single(t)
  const objects = []
  for await (const { index, response } of client.batch([{ messages }, { input: 'x' }])) objects[index] = response.object
  assert.deepEqual(objects, ['chat.completion', 'list'])
})

test('wrong arguments throw at once', async (t) => {
  const { client } = await single(t)
  const cases = [[['text'], /items/], [[undefined], /items/], [[[], { windw: 1 }], /window/], [[[], { request: 1 }], /request/]]
  for (const [args, message] of cases) assert.throws(() => client.batch(...args), { name: 'TypeError', message })
})

test('results come as they end, and no more than window items are pulled and unread', async (t) => {
  const slow = held()
  const { client } = await single(t, {}, { reply: ({ prompt }) => (prompt === '0' ? slow.reply() : 'ok') })
  const source = counting(30)
  let read = 0
  for await (const { index } of client.batch(source, { request, window: 4 })) {
    assert.ok(source.pulled - read <= 4)
    if (++read === 29) slow.release()
    assert.equal(index === 0, read === 30)
  }
})

test('progress counts results, with a total and an ETA where they can be known', async (t) => {
  const warned = warnings(t)
  const { client } = await single(t, {}, { reply: ({ prompt }) => (prompt === '1' ? 400 : 'ok') })
  for (const [items, total] of [[numbers(5), 5], [counting(5), undefined]]) {
    const reports = []
    await drain(client.batch(items, { request, window: 1, onProgress: (progress) => reports.push(progress) }))
    assert.deepEqual(reports.map(({ done, failed }) => `${done}/${failed}`), ['1/0', '2/1', '3/1', '4/1', '5/1'])
    assert.deepEqual([reports[0].total, reports[0].eta > 0], [total, total === 5])
    if (total) assert.equal(reports[4].eta, 0)
  }
  const { outcomes } = await drain(client.batch([0], { request, onProgress: () => assert.fail() }))
  assert.deepEqual([outcomes, warned.length], [['ok'], 1])
})

test('a bad item fails alone, with no fallback', async (t) => {
  const reply = ({ prompt }) => ({ 1: 400, 2: 500 })[prompt] ?? 'ok'
  const { client } = await single(t, { maxRetries: 2, fallback: 'sorry' }, { reply })
  const make = (n) => (n === 3 ? assert.fail('unreadable') : n === 4 ? { ...request(n), stream: true } : request(n))
  const { results, outcomes, thrown } = await drain(client.batch(numbers(7), { request: make }))
  assert.deepEqual([outcomes, thrown], [['ok', 'EBADREQUEST', 'EUPSTREAM', 'EINVALID', 'EINVALID', 'ok', 'ok'], undefined])
  assert.deepEqual([results[2].error.attempts, results[3].error.cause.message], [3, 'unreadable'])
})

test('items that always fail are not taken for an outage, though they fail sooner than others are answered', async (t) => {
  for (const bad of [[0, 1, 2], [3, 6], [2, 3, 4, 5, 6, 7, 8]]) {
    const reply = ({ prompt }) => (bad.includes(Number(prompt)) ? 500 : `echo: ${prompt}`)
    const options = { maxRetries: 1, baseDelay: 10, maxDelay: 10, circuitBreaker: { resetTimeout: 10 } }
    const { client } = await single(t, options, { reply, latency: 150 })
    const { outcomes, thrown } = await drain(client.batch(numbers(10), { request, maxOutage: 10_000 }))
    assert.deepEqual([outcomes, thrown], [echoes(10).map((text, n) => (bad.includes(n) ? 'EUPSTREAM' : text)), undefined])
  }
})

test("a batch waits out 429s and outages on its first provider, whatever the client's options", async (t) => {
  const impatient = { preset: 'realtime', maxRetries: 1, deadline: 1, queue: { maxSize: 1 }, fallback: 'sorry' }
  const survives = async (outage) => {
    const { client, a, b } = await several(t, { ...impatient, baseDelay: 100, maxDelay: 100 })
    a.set({ outage })
    const drained = drain(client.batch(numbers(5), { request }))
    await a.until(({ received }) => received >= 16, 15_000)
    a.set({ outage: undefined })
    assert.deepEqual([(await drained).outcomes.join(''), b.stats.received], ['aaaaa', 0])
  }
  await Promise.all([429, 503, { fault: 'cut' }].map(survives))
})

test('a batch waits for an open circuit, and yields to other calls', async (t) => {
  const { client, mock } = await single(t, { limits: { maxConcurrent: 1 } })
  client.openCircuit()
  const drained = drain(client.batch(numbers(3), { request }))
  await until(() => client.getStatus().providers[0].queued === 3)
  const first = held()
  mock.set({ reply: first.reply })
  client.closeCircuit()
  await mock.until(({ inFlight }) => inFlight === 1)
  const urgent = client.chatCompletion(messages, undefined, { priority: 8 })
  await until(() => client.getStatus().providers[0].queued === 3)
  first.release()
  await Promise.all([drained, urgent])
  assert.equal(mock.requests[1].prompt, 'hi')
})

test('a stopped batch lets attempts in flight end, yields all that it pulled, and then throws', async (t) => {
  const stops = {
    EAUTH: ({ refuse }) => refuse(401),
    EQUOTA: ({ refuse }) => refuse(402),
    ESHUTDOWN: ({ client }) => void client.shutdown(),
    left: ({ stop }) => stop.abort('left'),
  }
  for (const [code, cause] of Object.entries(stops)) {
    const [first, second, stop, source] = [held(), held(), new AbortController(), counting()]
    const reply = ({ prompt }) => (prompt === '0' ? first : second).reply()
    const { client, mock } = await single(t, { limits: { maxConcurrent: 2 } }, { reply })
    const drained = drain(client.batch(source, { request, window: 5, signal: stop.signal }))
    await mock.until(({ inFlight }) => inFlight === 2)
    cause({ client, stop, refuse: second.release })
    await until(() => client.getStatus().providers[0].queued === 0)
    first.release()
    second.release()
    const { outcomes, thrown } = await drained
    assert.deepEqual(outcomes, ['held', /AUTH|QUOTA/.test(code) ? code : 'held', code, code, code])
    assert.deepEqual([thrown.code ?? thrown, source.pulled, source.isClosed, mock.stats.received], [code, 5, true, 2])
  }
})

test('maxOutage ends a batch that gets no answer', async (t) => {
  for (const [outage, code] of [[503, 'EUPSTREAM'], [{ status: 429, headers: { 'retry-after': '3600' } }, 'ERATELIMIT']]) {
    const { client } = await single(t, { baseDelay: 60_000 }, { outage })
    const { outcomes, thrown } = await drain(client.batch(numbers(3), { request, maxOutage: 100 }))
    assert.deepEqual([outcomes, thrown.code], [[code, code, code], code])
    assert.match(thrown.message, /maxOutage/)
  }
})

test("a source's error comes after its items, which an abort still stops", async (t) => {
  const { client, mock, seen } = await single(t, { baseDelay: 60_000, maxDelay: 60_000 })
  const broken = function* () {
    yield* numbers(2)
    throw new Error('disk')
  }
  const { outcomes, thrown } = await drain(client.batch(broken(), { request }))
  assert.deepEqual([outcomes, thrown.message], [echoes(2), 'disk'])
  mock.set({ outage: 503 })
  const stop = new AbortController()
  const drained = drain(client.batch(broken(), { request, signal: stop.signal }))
  await mock.until(({ failed }) => failed === 2)
  stop.abort('left')
  assert.deepEqual([(await drained).outcomes, seen('success').length], [['left', 'left'], 2])
})

test('an abort ends a batch whose source is silent', async (t) => {
  const { client } = await single(t)
  const silent = { [Symbol.asyncIterator]: () => ({ next: () => new Promise(() => {}) }) }
  const stop = new AbortController()
  const drained = drain(client.batch(silent, { signal: stop.signal }))
  stop.abort('left')
  assert.equal((await drained).thrown, 'left')
})

test('leaving the loop closes the source and every connection', async (t) => {
  const fast = held()
  const { client, mock } = await single(t, {}, { reply: ({ prompt }) => (prompt === '0' ? fast.reply() : { fault: 'hang' }) })
  const source = counting()
  void mock.until(({ inFlight }) => inFlight === 3).then(fast.release)
  for await (const _ of client.batch(source, { request, window: 3 })) break
  await mock.until(({ aborted }) => aborted === 2)
  assert.deepEqual([source.pulled, source.isClosed], [3, true])
})

test('an item that the source gives after the loop was left is not sent', async (t) => {
  const { client, mock } = await single(t)
  const late = held()
  async function* source() {
    yield 0
    yield await late.reply()
  }
  const results = client.batch(source(), { request })
  await results.next()
  await results.return()
  late.release(1)
  await sleep(20)
  await client.shutdown()
  assert.equal(mock.stats.received, 1)
})

test('a misspelt provider or an async request function throws before any item is pulled', async (t) => {
  const { client } = await single(t)
  const cases = [[{ providers: ['nobody'] }, /mock-model/], [{ request: async () => ({}) }, /async generator/]]
  for (const [options, message] of cases)
    assert.throws(() => client.batch([1], options), { name: 'TypeError', message })
})

test("an item's deadline also ends its wait between attempts", async (t) => {
  const { client } = await single(t, { baseDelay: 600_000, maxDelay: 600_000 }, { outage: 503 })
  const { value } = await client.batch([1], { request, deadline: 300 }).next()
  assert.equal(value.error.code, 'ETIMEDOUT')
})

test("a batch's own providers and deadline apply to each item", async (t) => {
  const { client, a, b } = await several(t)
  assert.deepEqual((await drain(client.batch(numbers(2), { request, providers: ['b', 'a'] }))).outcomes, ['b', 'b'])
  a.set({ outage: { fault: 'hang' } })
  const { outcomes, thrown } = await drain(client.batch(numbers(2), { request, deadline: 20 }))
  assert.deepEqual([outcomes, thrown, b.stats.received], [['ETIMEDOUT', 'ETIMEDOUT'], undefined, 2])
})

test('50,000 items pass through 429s and an outage, each answered once', async (t) => {
  // Faults go by the requests' numbers and not by the clock, so that a machine of any speed meets them.
  const limited = { status: 429, headers: { 'retry-after-ms': '20' } }
  let answeredProbes = 0
  function reply({ number, body }) {
    if (number >= 20_000 && number < 20_300) return 503
    if (number >= 45_000 && number < 45_100) return limited
    if (body.max_tokens === 1) answeredProbes++
  }
  const options = { maxDelay: 20, limits: { maxConcurrent: 64 }, circuitBreaker: { resetTimeout: 1 } }
  const { client, mock } = await single(t, options, { reply, record: false })
  const { outcomes, thrown } = await drain(client.batch(numbers(50_000).values(), { request }))
  const { served, received } = mock.stats
  assert.deepEqual([thrown, served - answeredProbes, received - served], [undefined, 50_000, 400])
  assert.equal(outcomes.filter((text, n) => text === `echo: ${n}`).length, 50_000)
})

test("a gateway's HTML 403 for one item fails that item alone", { timeout: 60_000 }, async (t) => {
  const blocked = { status: 403, headers: { 'content-type': 'text/html' }, body: '<html><h1>Request blocked</h1></html>' }
  for (const bad of [0, 7, 19]) {
    const { client } = await single(t, {}, { reply: ({ prompt }) => (prompt === `${bad}` ? blocked : undefined) })
    const { results, outcomes, thrown } = await drain(client.batch(numbers(20), { request, window: 1 }))
    assert.deepEqual([thrown, results[bad].error.status], [undefined, 403])
    assert.deepEqual(outcomes.toSpliced(bad, 1), echoes(20).toSpliced(bad, 1))
  }
})

test('items that always get a 500 fail alone, even when no other is left to succeed', { timeout: 60_000 }, async (t) => {
  for (const good of [20, 0]) {
    const { client } = await single(t, {}, { reply: ({ prompt }) => (Number(prompt) >= good ? 500 : undefined) })
    const { outcomes, thrown } = await drain(client.batch(numbers(good + 6), { request }))
    assert.deepEqual([thrown, outcomes], [undefined, [...echoes(good), ...times(6, () => 'EUPSTREAM')]])
  }
})

test('a refusal that any request would get stops the batch', { timeout: 60_000 }, async (t) => {
  const unknownModel = { status: 404, error: { code: 'model_not_found', message: 'The model `gpt-9` does not exist' } }
  for (const outage of [{ status: 401 }, { status: 403, body: '<html>Forbidden</html>' }, unknownModel]) {
    const { client } = await single(t, {}, { outage })
    const source = counting(1000)
    const { results, thrown } = await drain(client.batch(source, { request, window: 10 }))
    assert.equal(thrown?.status, outage.status)
    assert.ok(source.pulled < 100 && results.length === source.pulled, `${source.pulled} pulled`)
  }
})
