'use strict'
// One call while the engine runs it: receives its messages, and settles once.
const { AsyncResource } = require('node:async_hooks')
const { cutOffError } = require('./errors')
const { warn } = require('./listeners')
const { Kind } = require('../bridge/port')
const { isSignal, unwatch, watch } = require('./signals')
const { Channel } = require('./stream')

/**
 * @import { Session } from './session'
 * @import { Answer, Failed, Go, Message, StreamOpened } from '../bridge/native'
 * @typedef {Answer | Failed | StreamOpened | Go} Outcome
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
    this.id = session.port.nextId()
    this.signal = isSignal(options?.signal) ? options.signal : undefined
    this.tag = options?.tag
  }

  /** Call it once the engine has been given `id`. @returns {Promise<Outcome>} */
  outcome() {
    const { port } = this.session
    port.receivers.set(this.id, this)
    port.hold()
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
    if (message[0] === Kind.event) return this.context.runInAsyncScope(() => this.session.receive(message, this.tag))
    if (message[0] === Kind.score) return void this.context.runInAsyncScope(() => this.#score(message[2]))
    if (message[0] === Kind.chunks) return this.channel?.push(attachment, message[2])
    if (message[0] === Kind.streamOpened) {
      // From here on, only a reader that waits keeps the process alive.
      this.channel = new Channel(message[2], this)
      this.session.port.release()
      this.#resolve(this.resultOf(message))
      // The promise holds the stream, which must be collected if its reader drops it.
      this.#resolve = ignore
      return
    }
    this.#end()
    if (message[0] === Kind.streamEnded) return this.channel?.complete(message[2], attachment)
    if (message[0] === Kind.failed && this.channel) return this.channel.fail(message[3], message[2].latency)
    this.attachment = attachment
    this.#resolve(this.resultOf(message))
  }

  /** Leaves the queue or closes the connection. @param {unknown} reason */
  abort(reason) {
    if (this.session.port.receivers.get(this.id) !== this) return
    this.session.port.cancel(this.id)
    this.trace?.abort()
    this.#end()
    if (this.channel) this.channel.close(reason)
    else this.#resolve(Promise.reject(reason))
  }

  shutDown() {
    const error = cutOffError(this.tag)
    this.context.runInAsyncScope(() => this.session.report(error, 0))
    this.abort(error)
  }

  #end() {
    this.session.port.receivers.delete(this.id)
    if (!this.channel) this.session.port.release()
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
    this.session.port.link.reply(this.id, score)
  }
}

exports.Call = Call
