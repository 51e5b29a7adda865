// CPU time of what involves no provider: the queue, the retry handler, and creating a client.
import assert from 'node:assert/strict'
import { setImmediate } from 'node:timers/promises'
import { keepInFlight } from '../../lib/measure.mjs'
import { steadily } from '../cpu.mjs'
import { beside } from './beside.mjs'
import { loadSubject } from '../../lib/subject.mjs'

/** @import { Case } from '../index.mjs' */

/** @typedef {Record<string, () => Promise<(work: () => Promise<number>) => Promise<unknown>>>} Runners */

const PER_TURN = 1000
const ENDPOINT = { baseURL: 'http://127.0.0.1:9/v1', apiKey: 'key' }

/** @type {Runners} */
const queues = {
  async breakwater() {
    const queue = new (await loadSubject()).GlobalRequestQueue({ minRequestInterval: 0, jitter: [0, 0], maxConcurrent: 8 })
    return (work) => queue.enqueue(work)
  },
  async 'p-queue'() {
    const queue = new (await import('p-queue')).default({ concurrency: 8 })
    return (work) => queue.add(work)
  },
}

/** Each with SafeRetryHandler's defaults, as far as it has the settings. opossum has no retries. @type {Runners} */
const guards = {
  async breakwater() {
    const handler = new (await loadSubject()).SafeRetryHandler()
    return (work) => handler.execute(work)
  },
  async cockatiel() {
    const { circuitBreaker, ConsecutiveBreaker, ExponentialBackoff, handleAll, retry, wrap } = await import('cockatiel')
    const policy = wrap(
      circuitBreaker(handleAll, { halfOpenAfter: 60_000, breaker: new ConsecutiveBreaker(3) }),
      retry(handleAll, { maxAttempts: 4, backoff: new ExponentialBackoff() }),
    )
    return (work) => policy.execute(work)
  },
  async opossum() {
    const { default: Breaker } = await import('opossum')
    const breaker = new Breaker((/** @type {Function} */ work) => work(), { timeout: false, resetTimeout: 60_000 })
    return (work) => breaker.fire(work)
  },
}

/**
 * @param {string} about
 * @param {Record<string, () => Promise<Function>>} makers
 * @param {(made: Function) => (index: number) => Promise<unknown>} use
 * @returns {Case}
 */
const toolCase = (about, makers, use, inFlight = 1) => ({
  about,
  mocks: [],
  ...beside(Object.keys(makers).slice(1)),
  async prepare({ client }) {
    const once = use(await makers[client]())
    // Timers and finalizers run only between turns of the event loop.
    return steadily(() => keepInFlight(inFlight, (started) => started < PER_TURN, once).then(() => setImmediate()), 1, PER_TURN)
  },
})

/** @param {Function} run */
const trivialWork = (run) => async (/** @type {number} */ index) => assert((await run(async () => index)) === index)

/** @type {Record<string, Case>} */
export const toolCases = {
  queue: toolCase('GlobalRequestQueue, with 8 running and 992 waiting', queues, trivialWork, PER_TURN),
  'queue-idle': toolCase('GlobalRequestQueue, with nothing waiting', queues, trivialWork),
  retry: toolCase('SafeRetryHandler around work that succeeds, 64 at a time', guards, trivialWork, 64),
  create: toolCase(
    'Creating a client and dropping it',
    {
      breakwater: async () => (await loadSubject()).ProtectedClient,
      openai: async () => (await import('openai')).OpenAI,
    },
    (Client) => async () => Reflect.construct(Client, [ENDPOINT]),
  ),
}
