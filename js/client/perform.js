'use strict'
// A call from its arguments to its result.
const { Call } = require('./call')
const { apiError, errorFrom, hide } = require('./errors')
const { emitSafely } = require('./listeners')
const { callOptionsJson, requestJson } = require('../bridge/serialize')
const { untilAborted } = require('./signals')
const { ChatStream, streamOf } = require('./stream')
const { beginTrace } = require('./trace')

/**
 * @import { Session } from './session'
 * @import { ApiError } from './errors'
 * @import { CallOptions, Meta } from '../../index.js'
 * @typedef {{ native: import('../bridge/native').Batch, calls: Set<Call>, stop(error: ApiError): void }} BatchLink
 */

/** As src/node/submission.rs numbers them. */
const Form = { chat: 0, text: 1, embeddings: 2 }

/** No async function waits for it: a suspended one would double the memory of a call in the queue. */
class OwnCall extends Call {
  /**
   * @param {Session} session @param {number} form @param {any} request @param {CallOptions} [options]
   * @param {BatchLink} [batch]
   */
  constructor(session, form, request, options, batch) {
    super(session, options)
    this.form = form
    this.isStream = request?.stream === true
    /** Only a fallback needs it again. */
    this.request = session.fallback === undefined ? undefined : request
    this.batch = batch
  }

  /** @override @param {import('./call').Outcome} outcome */
  resultOf(outcome) {
    this.batch?.calls.delete(this)
    if (!('meta' in outcome)) return
    const meta = outcome.meta
    if (this.labels) Object.assign(meta, this.labels)
    if (outcome.kind === 'streamOpened') return new ChatStream(/** @type {import('./stream').Channel} */ (this.channel))
    if (outcome.kind === 'failed') return this.context.runInAsyncScope(this.#standIn, this, outcome)

    const answer = withMeta(outcome.result, meta, this.attachment)
    const { emitter } = this.session
    if (emitter.listenerCount('success') > 0) {
      this.context.runInAsyncScope(emitSafely, undefined, emitter, 'success', answer, meta.latency)
    }
    return this.isStream ? streamOf(answer, meta) : answer
  }

  /** @param {import('../bridge/native').Failed} outcome */
  async #standIn(outcome) {
    // After two turns the caller's promise has adopted this one, and so the error's stack shows the caller.
    await Promise.resolve().then(() => {})
    const error = errorFrom(outcome.failure, this.labels)
    if (outcome.failure.stopsBatch) this.batch?.stop(error)
    const answer = await standInFor(this, this.form, this.request, error, outcome)
    return this.isStream ? streamOf(answer, outcome.meta) : answer
  }
}

/**
 * @param {Session} session @param {number} form @param {any} request @param {CallOptions} [options]
 * @param {BatchLink} [batch]
 * @returns {Promise<any>}
 */
function perform(session, form, request, options, batch) {
  try {
    const call = new OwnCall(session, form, request, options, batch)
    start(call, request, options)
    batch?.calls.add(call)
    return call.outcome()
  } catch (error) {
    return Promise.reject(error)
  }
}

/**
 * Reports a failed call, and gives what the cache or the fallback has for it. With neither, throws its error.
 * @param {Call} call @param {number} form @param {any} request @param {ApiError} error
 * @param {import('../bridge/native').Failed} outcome
 */
async function standInFor({ session, signal, labels }, form, request, error, { meta, result: cached }) {
  session.report(error, meta.latency)
  if (meta.source === 'provider') throw error
  const standIn =
    meta.source === 'cache'
      ? withMeta(cached, meta)
      : await session.awaitFallback(untilAborted(askFallback(session, error, request), signal), labels)
  emitSafely(session.emitter, 'fallback', standIn, error)
  if (form === Form.text) return typeof standIn === 'string' ? standIn : standIn.content
  return meta.source === 'cache' ? standIn : withMeta(completionOf(standIn, request.model), meta)
}

/** @param {OwnCall} call @param {unknown} request @param {CallOptions} [options] */
function start(call, request, options) {
  const { session, id, form, batch } = call
  admit(call)
  /** @type {string[]} */
  const strings = []
  let template, json
  try {
    template = requestJson(request, session.bridge.placeholder, strings)
    json = callOptionsJson(options)
  } catch (error) {
    throw refuseInvalid(call, error)
  }
  beginTrace(call, request)
  session.bridge.outgoing.add((batch ?? session).native, id, form, json ?? '', template, strings)
}

/** @param {Call} call */
function admit({ session, signal, labels }) {
  if (signal?.aborted) throw signal.reason
  if (!session.isShutDown) return
  session.native.countLateCall()
  throw refuse(session, apiError('ESHUTDOWN', 'The client has been shut down', { labels }))
}

/** @param {Call} call @param {unknown} error Why its request or options cannot be written. */
function refuseInvalid({ session, labels }, error) {
  const { message, cause } = /** @type {Error} */ (error)
  return refuse(session, apiError('EINVALID', message, { cause, labels }))
}

/** @param {Session} session @param {ApiError} error */
function refuse(session, error) {
  session.report(error, 0)
  return error
}

/**
 * @param {any} answer @param {Meta} meta
 * @param {Float64Array} [vectors] The embeddings' numbers; each `embedding` then holds only its length.
 */
function withMeta(answer, meta, vectors) {
  if (typeof answer === 'string') return answer
  if (vectors) fillVectors(answer.data, vectors)
  return hide(answer, 'meta', meta)
}

/** @param {{ embedding: any }[]} items @param {Float64Array} numbers */
function fillVectors(items, numbers) {
  let next = 0
  for (const item of items) {
    // oxlint-disable-next-line unicorn/no-new-array -- several times faster than Array.from
    const vector = new Array(item.embedding)
    for (let index = 0; index < vector.length; index++) vector[index] = numbers[next++]
    item.embedding = vector
  }
}

/**
 * A fallback that fails leaves the call with the error that led to it.
 * @param {Session} session @param {ApiError} error @param {any} request
 */
async function askFallback({ fallback }, error, request) {
  try {
    const result = typeof fallback === 'function' ? await fallback(error, request) : fallback
    if (typeof result === 'string' || typeof result?.content === 'string') return result
    throw new TypeError('A fallback must return a string or { content }')
  } catch (cause) {
    throw cause === error ? error : hide(error, 'cause', cause)
  }
}

/** @param {string | { content: string }} result @param {string} [model] */
function completionOf(result, model = 'fallback') {
  const { content, ...more } = typeof result === 'string' ? { content: result } : result
  const message = { role: 'assistant', content, refusal: null }
  const choices = [{ index: 0, message, logprobs: null, finish_reason: 'stop' }]
  return { id: 'fallback', object: 'chat.completion', created: Math.floor(Date.now() / 1000), model, ...more, choices }
}

exports.Form = Form
exports.admit = admit
exports.perform = perform
exports.refuseInvalid = refuseInvalid
exports.standInFor = standInFor
