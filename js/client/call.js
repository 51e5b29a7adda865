'use strict'
// One call while the engine runs it: receives its messages, and settles once.
const { AsyncResource } = require('node:async_hooks')
const { apiError, cutOffError } = require('./errors')
const { labelsOf } = require('./labels')
const { warn } = require('./listeners')
const { isSignal, unwatch, watch } = require('./signals')
const { Channel } = require('./stream')

/**
 * @import { Session } from './session'
 * @import { Answer, Failed, Go, Message, Spend, StreamOpened } from '../bridge/native'
 * @typedef {Answer | Failed | StreamOpened | Spend | Go} Outcome
 */

const ignore = () => {}

class Call {
  /** @type {Channel | undefined} */
  channel
  /** The numbers of embeddings, or the text of an answer for an SDK. @type {any} */
  attachment
  /** @type {import('./trace').Trace | undefined} */
  trace
  /** Messages arrive in no context of their own, so the caller's is kept. */
  context = new AsyncResource('LlmBreakwaterCall')
  /** @type {(result: any) => void} */
  #resolve = ignore

  /** @param {Session} session @param {import('../../index.js').CallOptions} [options] */
  constructor(session, options) {
    this.session = session
    this.id = session.bridge.nextId()
    this.signal = isSignal(options?.signal) ? options.signal : undefined
    this.labels = labelsOf(options)
  }

  /** Call it once the engine has been given `id`. @returns {Promise<Outcome>} */
  outcome() {
    const { bridge } = this.session
    bridge.receivers.set(this.id, this)
    bridge.hold()
    this.session.pending++
    watch(this.signal, this)
    return new Promise((resolve) => (this.#resolve = resolve))
  }

  /** What `outcome` resolves to. @param {Outcome} outcome @returns {unknown} */
  resultOf(outcome) {
    return outcome
  }

  /** @param {Message} message @param {any} attachment */
  receive(message, attachment) {
    this.trace?.receive(message)
    if (message.kind === 'event') return this.context.runInAsyncScope(() => this.session.receive(message, this.labels))
    if (message.kind === 'key') return
    if (message.kind === 'score') return void this.context.runInAsyncScope(() => this.#score(message.result))
    if (message.kind === 'chunks') return this.channel?.receive(message, attachment)
    if (message.kind === 'streamOpened') {
      // From here on, only a reader that waits keeps the process alive.
      this.channel = new Channel(message.meta, this)
      this.session.bridge.release()
      this.#resolve(this.resultOf(message))
      // The promise holds the stream, which must be collected if its reader drops it.
      this.#resolve = ignore
      return
    }
    this.end()
    if (message.kind === 'streamEnded') return this.channel?.complete(message.meta, attachment)
    if (message.kind === 'failed' && this.channel) return this.channel.fail(message.failure, message.meta.latency)
    this.attachment = attachment
    this.#resolve(this.resultOf(message))
  }

  /** Leaves the queue or closes the connection. @param {unknown} reason */
  abort(reason) {
    if (this.session.bridge.receivers.get(this.id) !== this) return
    this.session.bridge.cancel(this.id)
    this.trace?.abort(this.channel?.meta)
    this.end()
    if (this.channel) this.channel.close(reason)
    else this.#reject(reason)
  }

  /** @param {unknown} cause What was thrown while one of its messages was delivered. */
  fail(cause) {
    const error = apiError('EUPSTREAM', 'The answer could not be delivered', { cause, labels: this.labels })
    this.abort(error)
    // If that was its last message it has left the bridge, and yet its caller or its reader still waits.
    if (this.channel) this.channel.end = undefined
    this.channel?.close(error)
    this.#reject(error)
  }

  shutDown() {
    const error = cutOffError(this.labels)
    this.context.runInAsyncScope(() => this.session.report(error, 0))
    this.abort(error)
  }

  /** @param {unknown} reason */
  #reject(reason) {
    if (this.#resolve !== ignore) this.#resolve(Promise.reject(reason))
    this.#resolve = ignore
  }

  /** The engine is done with it. */
  end() {
    this.session.bridge.receivers.delete(this.id)
    if (!this.channel) this.session.bridge.release()
    unwatch(this.signal, this)
    this.session.callEnded()
  }

  /** @param {import('../chat.js').ChatCompletion} completion */
  async #score(completion) {
    let score = NaN
    try {
      score = Number(await this.session.quality?.(completion.choices[0]?.message?.content ?? '', completion))
    } catch (error) {
      warn('The quality function', error)
    }
    this.session.bridge.native.reply(this.id, score)
  }
}

exports.Call = Call
