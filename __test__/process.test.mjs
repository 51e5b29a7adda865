import assert from 'node:assert/strict'
import { createRequire } from 'node:module'
import { test } from 'node:test'
import * as imported from 'llm-breakwater'
import { inChild, scriptOf } from './support/child.mjs'
import { HANG, messages, sleep, startMock } from './support/setup.mjs'

const { GlobalRequestQueue, ProtectedClient, SafeRetryHandler } = imported

test('import and require give the very same classes', () => {
  const required = createRequire(import.meta.url)('llm-breakwater')
  const { default: whole, ...named } = imported
  assert.deepEqual(named, required)
  assert.equal(whole, required)
})

test('the process waits for its calls, and then exits despite open circuits, probes and idle sockets', async (t) => {
  const mock = await startMock(t, { latency: 50 })
  mock.script(503)
  const main = async (endpoint) => {
    const client = new ProtectedClient({ ...endpoint, baseDelay: 50 })
    const answer = await client.chatCompletion(messages)
    const options = { healthCheck: { interval: 10 }, circuitBreaker: { failureThreshold: 1, resetTimeout: 600_000 } }
    globalThis.kept = new ProtectedClient({ ...endpoint, ...options })
    await globalThis.kept.chatCompletion(messages, undefined, { deadline: 20 }).catch(() => {})
    globalThis.handler = new SafeRetryHandler({ maxAttempts: 1, circuitBreakerThreshold: 1 })
    await globalThis.handler.execute(() => Promise.reject()).catch(() => {})
    const queue = new GlobalRequestQueue()
    client.batch([{ messages }])
    return Promise.all([queue.enqueue(() => answer), queue.enqueue(() => 'queued')])
  }
  assert.deepEqual(await inChild(main, mock.endpoint), ['echo: hi', 'queued'])
})

test('process.exit in the middle of calls is clean', async (t) => {
  const mock = await startMock(t)
  const main = async (endpoint) => {
    const client = new ProtectedClient(endpoint)
    await Promise.race(Array.from({ length: 100 }, () => client.chatCompletion(messages)))
    process.stdout.write('"bye"', () => process.exit())
    await sleep(60_000)
  }
  assert.equal(await inChild(main, mock.endpoint), 'bye')
})

test('a worker thread that is ended in mid-call frees its connection, its slot and its places in line', async (t) => {
  const mock = await startMock(t)
  mock.script(HANG, 'after')
  const endpoint = { ...mock.endpoint, limits: { maxConcurrent: 1 } }
  const callOften = (options) => Promise.all([1, 2, 3].map(() => new ProtectedClient(options).chatCompletion(messages)))
  const main = async ({ script, options }) => {
    const worker = new (require('node:worker_threads').Worker)(script, { eval: true })
    const client = new ProtectedClient(options)
    while (client.getStatus().providers[0].queued < 2) await sleep(2)
    // Gives the first call the time to arrive.
    await sleep(300)
    await worker.terminate()
    return [await client.chatCompletion(messages), client.getStatus().providers[0].queued]
  }
  const [answer, queued] = await inChild(main, { script: scriptOf(callOften, endpoint), options: endpoint })
  assert.match(answer, /after|echo/)
  assert.equal(queued, 0)
  await mock.until(({ aborted }) => aborted >= 1)
})

test('the addon works in one worker after another, when the main thread never loads it', async (t) => {
  const mock = await startMock(t)
  const script = scriptOf((endpoint) => new ProtectedClient(endpoint).chatCompletion(messages), mock.endpoint, '0')
  const main = async (source) => {
    const { Worker } = require('node:worker_threads')
    for (let round = 0; round < 3; round++) await require('node:events').once(new Worker(source, { eval: true }), 'exit')
  }
  await inChild(main, script, {}, '')
  assert.equal(mock.stats.served, 3)
})

test('a dropped client finishes its calls and is collected, which ends its probes and lifts its ceiling', async (t) => {
  const mock = await startMock(t, { latency: 30 })
  const main = async (endpoint) => {
    let isCollected = false
    const registry = new FinalizationRegistry(() => (isCollected = true))
    const callAndDrop = () => {
      const client = new ProtectedClient({ ...endpoint, healthCheck: { interval: 50 }, limits: { maxConcurrent: 7 } })
      client.on('success', () => client.getStatus())
      registry.register(client, null)
      return client.chatCompletion(messages)
    }
    const pending = callAndDrop()
    globalThis.gc()
    const answer = await pending
    const other = new ProtectedClient(endpoint)
    while (!isCollected || other.getStatus().providers[0].limits.maxConcurrent) {
      await sleep(10)
      globalThis.gc()
    }
    return answer
  }
  assert.equal(await inChild(main, mock.endpoint), 'echo: hi')
})
