// Chooses each request's reply, and keeps the record that tests assert on.
'use strict'
const { randomBytes } = require('node:crypto')
const { messages } = require('./anthropic.js')
const { toTokens } = require('./api.js')
const { embeddings } = require('./embeddings.js')
const { Exchange } = require('./exchange.js')
const { gemini } = require('./gemini.js')
const { Limiter } = require('./limits.js')
const { chat, models } = require('./openai.js')
const { toOutage, toReply } = require('./options.js')
const { PromptCache } = require('./prompt-cache.js')
const { ResponseStore } = require('./response-store.js')
const { responses } = require('./responses.js')
const { Signer } = require('./signer.js')
const { strictRefusal } = require('./strict/index.js')
const { asMessages, prediction } = require('./vertex.js')

/** @import { IncomingMessage, ServerResponse } from 'node:http' */
/** @import { Account, Api } from './api.js' */
/** @import { Behaviour, MockRequest, MockStats, Reply, ReplyOptions } from './index.js' */

// Multiples of this fall evenly between 0 and 1, which spreads latencies without chance.
const GOLDEN_FRACTION = (Math.sqrt(5) - 1) / 2
const THINKING = 'Let me think.'

/** @param {string} text */
function parseJson(text) {
  try {
    return JSON.parse(text)
  } catch {
    return undefined
  }
}

/**
 * @param {number} status
 * @param {string} message
 * @returns {ReplyOptions}
 */
const refusal = (status, message) => ({ status, error: { message } })

/** @param {MockRequest} request */
const notServed = ({ method, path }) => refusal(404, `The mock does not serve ${method} ${path.split('?', 1)[0]}`)

class Provider {
  /** @type {MockRequest[]} */
  requests = []
  /** @type {ReplyOptions[]} */
  scripted = []
  /** @type {MockStats} */
  stats = { received: 0, served: 0, rateLimited: 0, failed: 0, aborted: 0, inFlight: 0, maxInFlight: 0, connections: 0 }
  /** @type {Behaviour} */
  #behaviour = {}
  /** @type {ReturnType<typeof toOutage> | undefined} */
  #outage
  #limiter = new Limiter({}, 0)
  #promptCache = new PromptCache()
  #serving = 0
  /** @type {Account} */
  #account
  #isStrict
  #acceptsKey
  #record
  /** @type {[ending: string, api: Api][]} */
  #routes

  /** @param {{ acceptsKey?: (key: string) => boolean, model: string, record: number, strict: boolean }} options */
  constructor({ acceptsKey, model, record, strict }) {
    // A strict mock must not mistake another's ids for its own.
    const idSuffix = strict ? `x${randomBytes(6).toString('hex')}` : ''
    this.#account = { idSuffix, signer: new Signer(), responses: new ResponseStore(record) }
    this.#isStrict = strict
    this.#acceptsKey = acceptsKey
    this.#record = record
    this.#routes = [
      ['/chat/completions', chat],
      ['/embeddings', embeddings],
      ['/responses', responses],
      ['/messages', messages],
      [':rawPredict', prediction],
      [':streamRawPredict', prediction],
      [':generateContent', gemini],
      [':streamGenerateContent', gemini],
      ['/models', models(model)],
    ]
  }

  /** @param {Behaviour} changes */
  set(changes) {
    if ('outage' in changes) this.#outage = changes.outage ? toOutage(changes.outage) : undefined
    if ('limits' in changes) this.#limiter = new Limiter(changes.limits ?? {}, performance.now(), this.#limiter)
    Object.assign(this.#behaviour, changes)
  }

  /**
   * @param {IncomingMessage} req
   * @param {string} text
   * @param {ServerResponse} res
   */
  handle({ method = '', url: path = '', headers }, text, res) {
    const [pathname] = path.split('?', 1)
    const api = this.#routes.find(([ending]) => pathname.endsWith(ending))?.[1]
    const body = parseJson(text)
    const { texts, toolResults = [] } = api?.read(body, this.#account) ?? {}
    const number = ++this.stats.received
    const prompt = texts?.at(-1) ?? ''
    const at = performance.now()
    const request = { number, method, path, api: api?.name, headers, body, prompt, toolResults, at, aborted: false }
    const tokens = toTokens(texts?.reduce((sum, { length }) => sum + length, 0) ?? 0)
    const exchange = new Exchange(request, res, api ?? chat, this.#account, tokens)
    this.#track(exchange)
    if (this.#behaviour.promptCache && texts && api?.blocks) {
      exchange.cache = this.#promptCache.lookUp(String(api.modelOf(request)), api.blocks(body, this.#account))
    }

    const reply = this.#checkKey(request) ?? this.#checkApi(request) ?? this.scripted.shift() ?? this.#duringOutage(request)
    if (reply) this.#send(exchange, reply)
    else if (!api) this.#send(exchange, this.#storedResponse(request) ?? notServed(request))
    else if (!texts) this.#send(exchange, refusal(400, 'The body must be JSON, with messages or an input'))
    else this.#answer(exchange)
  }

  /** @param {Exchange} exchange */
  #track(exchange) {
    const { stats, requests } = this
    if (this.#record && requests.push(exchange.request) > this.#record) requests.shift()
    stats.maxInFlight = Math.max(stats.maxInFlight, ++stats.inFlight)
    exchange.res.on('close', () => {
      stats.inFlight--
      if (exchange.admitted) this.#serving--
      exchange.closed()
      if (exchange.request.aborted) stats.aborted++
    })
  }

  /** @param {MockRequest} request */
  #checkKey({ headers }) {
    if (!this.#acceptsKey) return
    const keys = [headers.authorization?.replace(/^Bearer /, ''), headers['x-api-key'], headers['api-key'], headers['x-goog-api-key']]
    if (!keys.some((key) => typeof key === 'string' && this.#acceptsKey?.(key))) return { status: 401 }
  }

  /** Comes before the script, so that no scripted answer hides a request that is wrong. @param {MockRequest} request */
  #checkApi(request) {
    if (request.api && this.#behaviour.apis?.includes(request.api) === false) return notServed(request)
    if (this.#isStrict) return strictRefusal(asMessages(request), this.#account)
  }

  /** @param {MockRequest} request */
  #duringOutage({ number }) {
    if (this.#outage && number % this.#outage.every === 0) return this.#outage.reply
  }

  /** @param {MockRequest} request @returns {ReplyOptions | undefined} */
  #storedResponse({ method, path }) {
    const id = method === 'GET' && /\/responses\/([^/?]+)(\?|$)/.exec(path)?.[1]
    if (!id) return undefined
    const body = this.#account.responses.response(id)
    return body ? { body } : refusal(404, `Response with id '${id}' not found.`)
  }

  /** @param {Exchange} exchange */
  #answer(exchange) {
    const refused = this.#admit(exchange)
    exchange.headers = this.#limiter.headers(exchange.api)
    if (refused) return this.#send(exchange, refused)
    exchange.admitted = true
    this.#serving++

    const { reply } = this.#behaviour
    /** @param {Reply} [chosen] */
    const send = (chosen = {}) => this.#send(exchange, toReply(chosen))
    if (typeof reply !== 'function') return send(reply)
    // A throw is left uncaught, so that an assertion in the function fails its test.
    const chosen = reply(exchange.request)
    if (chosen instanceof Promise) chosen.then(send)
    else send(chosen)
  }

  /**
   * @param {Exchange} exchange
   * @returns {ReplyOptions | undefined} The refusal.
   */
  #admit({ request, api, tokens, cache }) {
    const { at, body } = request
    const { contextWindow = Infinity } = this.#behaviour
    if (tokens > contextWindow) return { status: 400, error: api.tooLong(tokens, contextWindow) }

    const cap = body?.max_tokens ?? body?.max_completion_tokens ?? body?.max_output_tokens ?? body?.generationConfig?.maxOutputTokens
    const { tpm = Infinity, retryAfter, freeCacheReads = api === messages } = this.#limiter.limits
    const charge = Math.max(tokens - (cache && freeCacheReads ? cache.read : 0), cap ?? 0)
    if (charge > tpm) {
      return refusal(429, `Request too large for ${api.modelOf(request)} on tokens per min: Limit ${tpm}, Requested ${charge}`)
    }
    const refused = this.#limiter.admit(at, charge, this.#serving)
    return (
      refused && {
        status: 429,
        error: api.overLimit?.(refused.type),
        headers: retryAfter ? { 'retry-after': String(Math.ceil(refused.wait / 1000) || 1) } : {},
      }
    )
  }

  /**
   * @param {Exchange} exchange
   * @param {ReplyOptions} reply
   */
  #send(exchange, reply) {
    const { latency = 0, refusalDelay = 0, chunkDelay = 0 } = this.#behaviour
    const status = reply.status ?? (reply.redirect ? 307 : 200)
    if (status === 429) this.stats.rateLimited++
    else if (status >= 300 || reply.fault) this.stats.failed++
    else this.stats.served++

    const share = (this.stats.served * GOLDEN_FRACTION) % 1
    const answerDelay = typeof latency === 'number' ? latency : latency[0] + (latency[1] - latency[0]) * share
    const delay = reply.delay ?? (status >= 300 || reply.fault === 'reset' ? refusalDelay : answerDelay)
    const thinking = this.#behaviour.thinking ? THINKING : undefined
    exchange.send(reply, { status, delay, chunkDelay: reply.chunkDelay ?? chunkDelay, thinking })
  }
}

exports.Provider = Provider
