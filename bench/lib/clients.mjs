// The clients under test, behind one interface. Each is imported only in the process that measures it.
// Given several providers, the peers try them in order, as an application would by hand.
import { setTimeout as sleep } from 'node:timers/promises'
import { frameworks } from './frameworks.mjs'
import { loadSubject } from './subject.mjs'

/** @import { ChatChunk, ChatCompletion, ChatRequest, EmbeddingRequest, Embeddings } from '../../js/chat.js' */
/** @import { Limits, MockProvider } from '../../js/testing/index.js' */

/**
 * @typedef {MockProvider['endpoint']} Endpoint
 *
 * @typedef {object} Client
 * @property {(request: ChatRequest, priority?: number) => Promise<ChatCompletion>} chat
 * @property {(request: ChatRequest) => Promise<AsyncIterable<ChatChunk>>} [stream]
 * @property {(requests: ChatRequest[]) => AsyncIterable<{ index: number, response?: ChatCompletion }>} [batch]
 * @property {(request: EmbeddingRequest) => Promise<Embeddings>} [embeddings]
 * @property {() => Promise<number>} [cpuMs] The CPU time so far, of a client that runs in another process.
 * @property {() => Promise<void>} [close]
 *
 * @typedef {object} Settings
 * @property {{ timeout?: number, deadline?: number, hedge?: boolean, redis?: string }} [options] Peers get the
 *   timeout, and bottleneck the Redis; none of them can hedge, or has a deadline.
 * @property {string} [pool] The providers are equals. The peers still try them in order.
 * @property {() => Promise<string>} [apiKey] For llm-breakwater, in place of each endpoint's.
 * @property {(Limits | undefined)[]} [limits] Each provider's true limits. Only bottleneck is told them.
 *
 * @typedef {(endpoints: Endpoint[], settings?: Settings) => Promise<Client>} Factory
 */

// llm-breakwater's defaults, for the peers that have none.
const RETRIES = 5
const TIMEOUT = 120_000

/** @param {Endpoint} endpoint */
const headersFor = ({ apiKey }) => ({ authorization: `Bearer ${apiKey}`, 'content-type': 'application/json' })

/**
 * @param {Client['chat'][]} providers
 * @returns {Client['chat']}
 */
const inOrder = (providers) =>
  providers.reduce(
    (first, backup) => (request, priority) => first(request, priority).catch(() => backup(request, priority)),
  )

/** @type {Factory} */
async function breakwater(endpoints, { options, pool, apiKey } = {}) {
  const { ProtectedClient } = await loadSubject()
  const providers = endpoints.map((endpoint) => ({ ...endpoint, ...(pool && { pool }), ...(apiKey && { apiKey }) }))
  const client = new ProtectedClient({ providers, ...options })
  return {
    chat: (request, priority) => client.chatCompletion(request, priority ? { priority } : undefined),
    stream: (request) => client.chatCompletion({ ...request, stream: true }),
    batch: (requests) => client.batch(requests),
    embeddings: (request) => client.embeddings(request),
  }
}

/**
 * The floor: JSON out and JSON in, with no protection.
 * @type {Factory}
 */
async function undici(endpoints) {
  const { Pool } = await import('undici')
  const posts = endpoints.map((endpoint) => {
    const { origin, pathname: path } = new URL(`${endpoint.baseURL}/chat/completions`)
    const pool = new Pool(origin)
    const headers = headersFor(endpoint)
    return (/** @type {ChatRequest} */ request) =>
      pool.request({ path, method: 'POST', headers, body: JSON.stringify({ model: endpoint.model, ...request }) })
  })

  /** @param {import('node:stream').Readable} body */
  async function* chunksOf(body) {
    let rest = ''
    for await (const bytes of body) {
      const events = (rest + bytes).split('\n\n')
      rest = events.pop() ?? ''
      for (const event of events) if (event !== 'data: [DONE]') yield JSON.parse(event.slice('data: '.length))
    }
  }
  return {
    chat: inOrder(
      posts.map((post) => async (request) => {
        const { statusCode, body } = await post(request)
        const completion = /** @type {ChatCompletion} */ (await body.json())
        if (statusCode !== 200) throw new Error(`Status ${statusCode}`)
        return completion
      }),
    ),
    stream: async (request) => chunksOf((await posts[0]({ ...request, stream: true })).body),
  }
}

/**
 * A breaker around a retry loop that has backoff and jitter, and obeys Retry-After.
 * @type {Factory}
 */
async function opossumAxios(endpoints, { options } = {}) {
  const [{ default: Breaker }, { default: axios }] = await Promise.all([import('opossum'), import('axios')])
  const providers = endpoints.map((endpoint) => {
    const { baseURL, model } = endpoint
    const http = axios.create({ baseURL, headers: headersFor(endpoint), timeout: options?.timeout ?? TIMEOUT })
    /** @type {Client['chat']} */
    async function withRetries(request) {
      for (let retry = 0; ; retry++) {
        try {
          return (await http.post('/chat/completions', { model, ...request })).data
        } catch (error) {
          if (retry === RETRIES || !axios.isAxiosError(error)) throw error
          await sleep(error.response?.headers['retry-after'] * 1000 || 1000 * 2 ** retry * (1 + 0.3 * Math.random()))
        }
      }
    }
    const breaker = new Breaker(withRetries, { timeout: TIMEOUT, volumeThreshold: 10 })
    return (/** @type {ChatRequest} */ request) => breaker.fire(request)
  })
  return { chat: inOrder(providers) }
}

/**
 * @param {Endpoint[]} endpoints
 * @param {(endpoint: Endpoint) => object} optionsFor
 * @returns {Promise<Client>}
 */
async function openaiWith(endpoints, optionsFor) {
  const { default: OpenAI } = await import('openai')
  const sdks = endpoints.map((endpoint) => new OpenAI(optionsFor(endpoint)))
  /** @type {(index: number, request: object) => any} */
  const body = (index, request) => ({ model: endpoints[index].model, ...request })
  return {
    chat: inOrder(sdks.map((sdk, index) => (request) => sdk.chat.completions.create(body(index, request)))),
    stream: (request) => /** @type {any} */ (sdks[0].chat.completions.create({ ...body(0, request), stream: true })),
    embeddings: (request) => sdks[0].embeddings.create(body(0, request)),
  }
}

/** @type {Factory} */
const openai = (endpoints, { options } = {}) =>
  openaiWith(endpoints, ({ baseURL, apiKey }) => ({ baseURL, apiKey, timeout: options?.timeout }))

/** @type {Factory} */
async function openaiBehindBreakwater(providers, { options } = {}) {
  const { ProtectedClient } = await loadSubject()
  return openaiWith([providers[0]], () => new ProtectedClient({ providers, ...options }).optionsFor('openai'))
}

/**
 * Bottleneck's reservoir, shaped like the provider's tightest limit.
 * @param {Limits} limits
 */
function reservoirFor({ rpm, burst, tpm, tokensLeft, window }) {
  if (window) {
    const { ms, requests } = window
    return { reservoir: requests, reservoirRefreshAmount: requests, reservoirRefreshInterval: ms }
  }
  const perMinute = tpm ?? rpm
  if (!perMinute) return {}
  const capacity = tpm ?? burst ?? perMinute
  const interval = 250 // Bottleneck's shortest
  return {
    reservoir: tokensLeft ?? capacity,
    reservoirIncreaseAmount: (perMinute * interval) / 60_000,
    reservoirIncreaseInterval: interval,
    reservoirIncreaseMaximum: capacity,
  }
}

/**
 * Retries around a round of the providers, each with its own limiter and breaker.
 * @type {Factory}
 */
async function bottleneckCockatiel(endpoints, { options, limits = [] } = {}) {
  const [{ default: Bottleneck }, cockatiel] = await Promise.all([import('bottleneck'), import('cockatiel')])
  /** @type {Promise<unknown>[]} */
  const ready = []
  const round = inOrder(
    endpoints.map((endpoint, index) => {
      const told = limits[index] ?? {}
      const shared = options?.redis && { id: `limit-${index}`, datastore: 'ioredis', clientOptions: options.redis }
      const limiter = new Bottleneck({ ...reservoirFor(told), maxConcurrent: told.maxConcurrent, ...shared })
      ready.push(limiter.ready())
      const faults = cockatiel.handleWhen((error) => !(error instanceof Error && error.cause === 429))
      const breaker = cockatiel.circuitBreaker(faults, {
        halfOpenAfter: 1000,
        breaker: new cockatiel.ConsecutiveBreaker(5),
      })
      /** @type {Client['chat']} */
      async function post(request) {
        const response = await fetch(`${endpoint.baseURL}/chat/completions`, {
          method: 'POST',
          headers: headersFor(endpoint),
          body: JSON.stringify({ model: endpoint.model, ...request }),
          signal: AbortSignal.timeout(options?.timeout ?? TIMEOUT),
        })
        const completion = /** @type {ChatCompletion} */ (await response.json())
        if (!response.ok) throw new Error(`Status ${response.status}`, { cause: response.status })
        return completion
      }
      return (request, priority = 5) => {
        const weight = told.tpm ? Math.ceil((request.messages[0].content?.length ?? 0) / 4) : 1
        return breaker.execute(() => limiter.schedule({ priority, weight }, () => post(request)))
      }
    }),
  )
  await Promise.all(ready)
  const backoff = new cockatiel.ExponentialBackoff({ initialDelay: 1000 })
  const retry = cockatiel.retry(cockatiel.handleAll, { maxAttempts: RETRIES, backoff })
  return { chat: (request, priority) => retry.execute(() => round(request, priority)) }
}

/** @type {Record<string, Factory>} */
export const clients = {
  breakwater,
  'breakwater+key': (endpoints) => breakwater(endpoints, { apiKey: async () => endpoints[0].apiKey }),
  undici,
  'opossum+axios': opossumAxios,
  openai,
  'openai+breakwater': openaiBehindBreakwater,
  ...frameworks,
  'bottleneck+cockatiel': bottleneckCockatiel,
}
