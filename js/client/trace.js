'use strict'
// Node's HTTP instrumentation cannot see requests made from Rust, so calls are published on diagnostics_channel.
const { channel } = require('node:diagnostics_channel')
const { performance } = require('node:perf_hooks')
const { errorFrom } = require('./errors')

/**
 * @import { Call } from './call'
 * @import { Message } from '../bridge/native'
 * @import { TracedAttempt, TracedCall } from '../../index.js'
 */

const callStart = channel('llm-breakwater:call:start')
const callEnd = channel('llm-breakwater:call:end')
const attemptStart = channel('llm-breakwater:attempt:start')
const attemptEnd = channel('llm-breakwater:attempt:end')

/** Only these are published, and only as numbers: any other field might hold a prompt. */
const SETTINGS = [
  'max_tokens',
  'max_completion_tokens',
  'max_output_tokens',
  'temperature',
  'top_p',
  'top_k',
  'frequency_penalty',
  'presence_penalty',
  'seed',
  'n',
  'dimensions',
]

/** @param {object} fields */
const known = (fields) => Object.fromEntries(Object.entries(fields).filter(([, value]) => value != null))

class Trace {
  #context
  #labels
  #began = performance.now()
  /** @type {TracedCall} */
  #call

  /** @param {Call} call @param {any} request @param {TracedCall['operation']} [operation] */
  constructor({ context, labels }, request, operation) {
    this.#context = context
    this.#labels = labels
    const settings = SETTINGS.filter((name) => typeof request?.[name] === 'number').map((name) => [name, request[name]])
    this.#call = {
      operation: operation ?? (request?.input !== undefined && request.messages === undefined ? 'embeddings' : 'chat'),
      stream: request?.stream === true,
      settings: Object.fromEntries(settings),
      startTime: Date.now(),
      attempts: [],
      ...known({ model: typeof request?.model === 'string' ? request.model : undefined, ...labels }),
    }
    callStart.publish(this.#call)
  }

  /** @param {Message} message */
  receive(message) {
    this.#context.runInAsyncScope(() => {
      if (message.kind === 'event') return this.#event(message.event.name, message.event.detail)
      if (message.kind === 'streamOpened') this.#call.firstChunk = message.meta.latency
      if (message.kind === 'answer' || message.kind === 'streamEnded') this.#end({ meta: { ...message.meta } })
      if (message.kind === 'failed') {
        this.#end({ meta: { ...message.meta }, error: errorFrom(message.failure, this.#labels) })
      }
      if (message.kind === 'go') this.#end({ aborted: true })
    })
  }

  /** @param {import('../../index.js').Meta} [meta] Of a stream that was left, with what it has cost. */
  abort(meta) {
    this.#context.runInAsyncScope(() => this.#end({ aborted: true, ...(meta && { meta: { ...meta } }) }))
  }

  /** @param {string} name @param {any} detail */
  #event(name, detail) {
    const call = this.#call
    if (name === 'attemptStart') {
      const attempt = /** @type {TracedAttempt} */ (known(detail))
      call.attempts.push(attempt)
      attemptStart.publish({ call, attempt })
    }
    const attempt = name === 'attemptEnd' && call.attempts.findLast(({ number }) => number === detail.number)
    if (!attempt) return
    const { error, response, ...rest } = detail
    this.#endAttempt(attempt, {
      ...rest,
      error: error && errorFrom(error, this.#labels),
      responseId: response?.id,
      responseModel: response?.model,
      finishReasons: response?.choices?.flatMap((/** @type {any} */ choice) => choice.finish_reason ?? []),
    })
  }

  /** @param {TracedAttempt} attempt @param {Partial<TracedAttempt>} end */
  #endAttempt(attempt, end) {
    attemptEnd.publish({ call: this.#call, attempt: Object.assign(attempt, known(end)) })
  }

  /** @param {Partial<TracedCall>} end */
  #end(end) {
    const { attempts } = this.#call
    // This clock and the engine's start a moment apart, and no attempt may outlast its call.
    const duration = Math.max(performance.now() - this.#began, attempts.at(-1)?.ended ?? attempts.at(-1)?.started ?? 0)
    for (const attempt of attempts) {
      if (!attempt.result) this.#endAttempt(attempt, { result: 'cancelled', ended: duration })
    }
    callEnd.publish(Object.assign(this.#call, end, { duration }))
  }
}

let wasTraced = false

/** Ask just before the engine is given a call, as this also tells the engine. @param {Call} call */
function wantsTrace(call) {
  const isTraced =
    callStart.hasSubscribers || callEnd.hasSubscribers || attemptStart.hasSubscribers || attemptEnd.hasSubscribers
  if (isTraced !== wasTraced) call.session.bridge.native.setTraced((wasTraced = isTraced))
  return isTraced
}

/** @param {Call} call @param {unknown} request */
function beginTrace(call, request) {
  if (wantsTrace(call)) call.trace = new Trace(call, request)
}

/**
 * For a request that an SDK gave its `fetch`.
 * @param {Call} call @param {string} url @param {string | Buffer} body
 */
function beginSdkTrace(call, url, body) {
  if (!wantsTrace(call)) return
  const [pathname] = url.split('?')
  const gemini = /\/models\/([^/]+):(generateContent|streamGenerateContent)$/.exec(pathname)
  // The Assistants API has /messages too.
  const path = gemini?.[2] ?? /(?<!\/threads\/[^/]+)\/(chat\/completions|responses|messages|embeddings)$/.exec(pathname)?.[1]
  const operation = !path || body.length === 0 ? 'other' : path === 'embeddings' ? path : 'chat'
  let request
  try {
    // Bytes for another path are an upload.
    if (path || typeof body === 'string') request = JSON.parse(String(body))
  } catch {
    // Whether the body had to be JSON is for the engine to say.
  }
  if (gemini) request = fromGemini(request?.generationConfig, gemini[1], path !== 'generateContent')
  call.trace = new Trace(call, request, operation)
}

/** Gemini's settings under the names that the others have. @param {any} config @param {string} model @param {boolean} stream */
function fromGemini(config, model, stream) {
  const settings = Object.entries(config ?? {}).map(([name, value]) => [name.replace(/[A-Z]/g, '_$&').toLowerCase(), value])
  return { ...Object.fromEntries(settings), model, stream }
}

exports.Trace = Trace
exports.beginSdkTrace = beginSdkTrace
exports.beginTrace = beginTrace
