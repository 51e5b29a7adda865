import assert from 'node:assert/strict'
import { AsyncLocalStorage } from 'node:async_hooks'
import { once } from 'node:events'
import { test } from 'node:test'
import { Worker } from 'node:worker_threads'
import { ApiError, GlobalRequestQueue, RetryExhaustedError, SafeRetryHandler } from 'llm-breakwater'
import { scriptOf } from './support/child.mjs'
import { failureOf, held, sleep, times, until } from './support/setup.mjs'

const queueOf = (t, options) => new GlobalRequestQueue({ name: t.name, minRequestInterval: 0, jitter: [0, 0], ...options })
const failing = (error) => () => Promise.reject(error)

test('wrong arguments are TypeErrors that name them', async (t) => {
  assert.throws(() => new GlobalRequestQueue({ minInterval: 1 }), { name: 'TypeError', message: /minInterval/ })
  assert.throws(() => new SafeRetryHandler({ maxAttempts: 0 }), { name: 'TypeError', message: /maxAttempts/ })
  const [queue, handler] = [queueOf(t), new SafeRetryHandler()]
  const cases = [
    [[Promise.resolve()], /function/],
    [[Date.now, 1], /options/],
    [[Date.now, { prio: 1 }], /prio/],
    [[Date.now, { priority: 'high' }], /priority/],
    [[Date.now, { priority: Number.NaN }], /priority/],
    [[Date.now, { signal: {} }], /signal/],
  ]
  for (const [args, message] of cases) {
    await assert.rejects(queue.enqueue(...args), { name: 'TypeError', message })
    await assert.rejects(handler.execute(...args), { name: 'TypeError', message })
  }
})

test('by default, functions start at least 150 ms apart', async () => {
  const started = performance.now()
  const [, second] = await Promise.all(times(2, () => new GlobalRequestQueue().enqueue(() => performance.now())))
  assert.ok(second - started >= 149)
})

test("queues of one name share a line, by priority, and run functions in their caller's context", async (t) => {
  const [queues, storage, first, order] = [[queueOf(t), queueOf(t)], new AsyncLocalStorage(), held(), []]
  const all = [queues[0].enqueue(first.reply)]
  for (const [index, [name, priority]] of [['d', 9], ['b'], ['c', 5], ['a', 1]].entries())
    all.push(storage.run(name, () => queues[index % 2].enqueue(() => order.push(storage.getStore()), { priority })))
  assert.equal(queues[1].size, 4)
  assert.equal(await queueOf(t, { name: 'another' }).enqueue(() => 'free'), 'free')
  first.release()
  await Promise.all(all)
  assert.deepEqual([order.join(''), queues[0].size], ['abcd', 0])
})

test('maxConcurrent functions run at once, and one that throws frees its place', async (t) => {
  const queue = queueOf(t, { maxConcurrent: 3 })
  let [running, most] = [0, 0]
  const work = async (n) => {
    most = Math.max(most, ++running)
    await sleep(1)
    running--
    return n % 2 ? assert.fail('odd') : n
  }
  const outcomes = await Promise.all(times(20, (n) => queue.enqueue(() => work(n)).catch(({ message }) => message)))
  assert.deepEqual([most, outcomes], [3, times(20, (n) => (n % 2 ? 'odd' : n))])
})

test('a full queue rejects, and an aborted function leaves it without running', async (t) => {
  const [queue, first, stop] = [queueOf(t, { maxSize: 1 }), held(), new AbortController()]
  const running = queue.enqueue(first.reply)
  const aborted = failureOf(queue.enqueue(assert.fail, { signal: stop.signal }))
  await assert.rejects(queue.enqueue(assert.fail), { code: 'EQUEUEFULL' })
  stop.abort('left')
  assert.deepEqual([await aborted, queue.size], ['left', 0])
  assert.equal(await failureOf(queue.enqueue(assert.fail, { signal: stop.signal })), 'left')
  first.release()
  await running
})

test('a worker thread shares the line, and gives its place back when it is ended', async (t) => {
  const occupy = (name) =>
    new GlobalRequestQueue({ name }).enqueue(() => {
      require('node:worker_threads').parentPort.postMessage('running')
      return sleep(60_000)
    })
  const worker = new Worker(scriptOf(occupy, t.name), { eval: true })
  await once(worker, 'message')
  const queue = queueOf(t)
  const mine = queue.enqueue(() => 'mine')
  assert.equal(queue.size, 1)
  await worker.terminate()
  assert.equal(await mine, 'mine')
})

test('the retry handler backs off until a function succeeds', async () => {
  const handler = new SafeRetryHandler({ baseDelay: 20, jitterFactor: 0 })
  const started = performance.now()
  let attempts = 0
  assert.equal(await handler.execute(() => (++attempts < 3 ? assert.fail() : attempts)), 3)
  assert.ok(performance.now() - started >= 55)
})

test('after five attempts it gives up, with the last error as the cause, whatever was thrown', async () => {
  for (const thrown of [new ApiError('down', 503), 'text', undefined, Object.create(null), { status: -1 }]) {
    const error = await failureOf(new SafeRetryHandler({ baseDelay: 0 }).execute(failing(thrown)))
    assert.ok(error instanceof RetryExhaustedError, error)
    assert.deepEqual([error.attempts, error.cause], [5, thrown])
    if (thrown instanceof ApiError) assert.deepEqual([error.code, error.statusCode], ['EUPSTREAM', 503])
  }
})

test('a 4xx passes through at once, and does not open the circuit', async () => {
  const handler = new SafeRetryHandler({ circuitBreakerThreshold: 1 })
  for (const thrown of [{ status: 404 }, { statusCode: 400 }, new ApiError('slow down', 429)])
    assert.equal(await failureOf(handler.execute(failing(thrown))), thrown)
})

test('three failed calls in a row open it, and a trial closes it', async () => {
  const handler = new SafeRetryHandler({ maxAttempts: 1, circuitResetTimeout: 300 })
  const events = []
  for (const name of ['open', 'halfOpen', 'close']) handler.on(name, () => events.push(name))
  for (const call of 'xx.xxx') {
    assert.deepEqual(events, [])
    await handler.execute(() => assert.equal(call, '.')).catch(() => {})
  }
  await assert.rejects(handler.execute(assert.fail), { code: 'EOPENBREAKER', attempts: 0 })
  await until(() => events.includes('halfOpen'))
  await handler.execute(Date.now)
  assert.deepEqual(events, ['open', 'halfOpen', 'close'])
})

test('failures count in a row across any number of successes, and a late success closes nothing', async () => {
  const handler = new SafeRetryHandler({ maxAttempts: 1, circuitBreakerThreshold: 2 })
  const fail = async () => (await failureOf(handler.execute(assert.fail))).code
  for (const successes of [1, 127, 128, 129, 1000]) {
    assert.equal(await fail(), 'ERR_ASSERTION')
    await Promise.all(times(successes, () => handler.execute(Date.now)))
  }
  const slow = held()
  const late = handler.execute(slow.reply)
  assert.deepEqual([await fail(), await fail(), await fail()], ['ERR_ASSERTION', 'ERR_ASSERTION', 'EOPENBREAKER'])
  slow.release()
  assert.deepEqual([await late, await fail()], ['held', 'EOPENBREAKER'])
})

test('an abort ends an attempt or a backoff', async () => {
  for (const fn of [() => new Promise(() => {}), failing(new Error('down'))]) {
    const signal = AbortSignal.timeout(10)
    const [error] = await Promise.all([failureOf(new SafeRetryHandler().execute(fn, { signal })), sleep(20)])
    assert.equal(error, signal.reason)
  }
})
