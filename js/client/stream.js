'use strict'
// A stream's chunks on their way to the reader. They stay text until someone iterates over them.
const native = require('../bridge/binding')
const { apiError, errorFrom, hide } = require('./errors')
const { emitSafely } = require('./listeners')
const { pipeEvents, eventResponse } = require('./stream-events')

/**
 * @import { Call } from './call'
 * @import { ChatChunk } from '../chat.js'
 * @import { Meta } from '../../index.js'
 */

/** A quarter of the unread bytes at which the engine holds the provider back. */
const REPORT_BYTES = 64 * 1024
/** Past this the engine stops putting the chunks together, as a plain answer may be no longer. */
const MOST_MIB = 128
/** @type {IteratorReturnResult<undefined>} */
const DONE = Object.freeze({ done: true, value: undefined })

const tooLong = () => apiError('ESTREAM', `The stream is too long to be put together (over ${MOST_MIB} MiB)`)

/** The engine's end of a stream. It never refers to the ChatStream, so a dropped one can be collected. */
class Channel {
  /**
   * `text` is chunks as JSON, joined by a comma and a line feed, or a verbatim reply's bytes. `upTo` is where it ends.
   * @type {{ text: any, upTo: number }[]}
   */
  #pieces = []
  /** Bytes so far, and how many of them the engine knows to be read. */
  #received = 0
  #reported = 0
  /** @type {(() => void)[]} */
  #readers = []
  /** @type {{ completion?: string, error?: () => unknown } | undefined} */
  end
  /** Parsed and not yet read, the next one last. @type {ChatChunk[]} */
  parsed = []

  /** @param {Meta} meta @param {Call} [call] */
  constructor(meta, call) {
    this.meta = meta
    this.call = call
  }

  /** @param {import('../bridge/native').Chunks} message @param {string | Uint8Array} text */
  receive({ bytes, outputTokens, cost }, text) {
    if (this.meta.usage) this.meta.usage.outputTokens = outputTokens
    if (cost !== undefined) this.meta.cost = cost
    this.push(text, bytes)
  }

  /** @param {string | Uint8Array} text @param {number} bytes */
  push(text, bytes) {
    const upTo = (this.#received += bytes)
    const last = this.#pieces.at(-1)
    // A reader that lags catches up in few steps.
    if (typeof last?.text === 'string' && last.text.length < REPORT_BYTES) {
      last.text += `,\n${text}`
      last.upTo = upTo
    } else this.#pieces.push({ text, upTo })
    this.#wake()
  }

  /** @param {Meta} meta @param {string} [completion] */
  complete(meta, completion) {
    Object.assign(this.meta, meta)
    this.end = { completion }
    const emitter = this.call?.session.emitter
    if (emitter?.listenerCount('success')) {
      const result = completion && this.completion()
      this.call?.context.runInAsyncScope(() => emitSafely(emitter, 'success', result, meta.latency))
    }
    this.#wake()
  }

  /** The chunks before the fault are still read. @param {import('../bridge/native').Failure} failure @param {number} latency */
  fail(failure, latency) {
    const error = () => errorFrom(failure, this.call?.labels)
    this.end = { error }
    this.call?.context.runInAsyncScope(() => this.call?.session.report(error(), latency))
    this.#wake()
  }

  /** Drops what is unread. @param {unknown} reason */
  close(reason) {
    this.#pieces = []
    this.parsed = []
    this.end ??= { error: () => reason }
    this.#wake()
  }

  /** The reader has left. */
  leave() {
    const reason = this.end ? undefined : apiError('ESTREAM', 'The stream was closed before its end')
    this.call?.abort(reason)
    this.close(reason)
  }

  /** @returns {Promise<any>} The next chunks, or nothing at the end. */
  async read() {
    const signal = this.call?.signal
    while (this.#pieces.length === 0 && !this.end) await this.#arrival()
    const piece = this.#pieces.shift()
    if (!piece && this.end?.error) throw this.end.error()
    if (piece && signal?.aborted) throw signal.reason
    if (piece) this.#report(piece.upTo)
    return piece?.text
  }

  /** Lets the provider run to its end, however far the reader lags. Unread chunks stay. */
  async runOut() {
    while (!this.end) {
      if (this.#received > MOST_MIB * 2 ** 20) throw tooLong()
      this.#report(this.#received)
      await this.#arrival()
    }
    if (this.end.error) throw this.end.error()
  }

  completion() {
    if (!this.end?.completion) throw tooLong()
    return hide(JSON.parse(this.end.completion), 'meta', this.meta)
  }

  /** @param {number} read */
  #report(read) {
    if (this.end || read - this.#reported < REPORT_BYTES) return
    this.call?.session.bridge.native.reply(this.call.id, read - this.#reported)
    this.#reported = read
  }

  /** @returns {Promise<void>} */
  #arrival() {
    if (this.#readers.length === 0) this.call?.session.bridge.hold()
    return new Promise((resolve) => this.#readers.push(resolve))
  }

  #wake() {
    if (this.#readers.length === 0) return
    this.call?.session.bridge.release()
    for (const reader of this.#readers.splice(0)) reader()
  }
}

/**
 * The bridge holds a channel while it is open. This must not: an error's stack, a signal or an async context can lead
 * from the channel back to its stream, and then neither would ever be collected.
 */
const dropped = new FinalizationRegistry((/** @type {WeakRef<Channel>} */ channel) => channel.deref()?.leave())

/**
 * The stream is closed if the source is dropped unread.
 * @param {Channel} channel @returns {import('./stream-events').Source}
 */
function sourceOf(channel) {
  const source = { read: () => channel.read(), leave: () => channel.leave() }
  if (!channel.end) dropped.register(source, new WeakRef(channel))
  return source
}

class ChatStream {
  #channel
  /** Keeps calls of `next` in order while one of them waits. @type {Promise<unknown> | undefined} */
  #filling

  /** @param {Channel} channel */
  constructor(channel) {
    this.#channel = channel
    if (!channel.end) dropped.register(this, new WeakRef(channel))
  }

  get meta() {
    return this.#channel.meta
  }

  /** @returns {AsyncIterableIterator<ChatChunk>} */
  [Symbol.asyncIterator]() {
    return {
      next: () => this.#next(),
      return: async () => (this.#channel.leave(), DONE),
      [Symbol.asyncIterator]() {
        return this
      },
    }
  }

  async finalCompletion() {
    await this.#channel.runOut()
    return this.#channel.completion()
  }

  /** @param {import('node:http').ServerResponse} res */
  pipeTo(res) {
    return pipeEvents({ read: () => this.#read(), leave: () => this.#channel.leave() }, res)
  }

  toResponse() {
    return eventResponse({ read: () => this.#read(), leave: () => this.#channel.leave() })
  }

  /** @returns {Promise<IteratorResult<ChatChunk>>} */
  #next() {
    if (this.#filling) return this.#filling.then(() => this.#next())
    const value = this.#channel.call?.signal?.aborted ? undefined : this.#channel.parsed.pop()
    if (value) return Promise.resolve({ done: false, value })
    return (this.#filling = this.#fill())
  }

  /** @returns {Promise<IteratorResult<ChatChunk>>} */
  async #fill() {
    const channel = this.#channel
    try {
      const text = await channel.read()
      if (channel.parsed.length > 0) throw channel.call?.signal?.reason
      if (text === undefined) return DONE
      channel.parsed = JSON.parse(`[${text}]`).reverse()
      return { done: false, value: /** @type {ChatChunk} */ (channel.parsed.pop()) }
    } finally {
      this.#filling = undefined
    }
  }

  /** The next chunks as text, starting with those that an iterator has parsed and left. */
  async #read() {
    const left = this.#channel.parsed.splice(0).reverse()
    return left.length > 0 ? left.map((chunk) => JSON.stringify(chunk)).join(',\n') : this.#channel.read()
  }
}

/** An answer that came whole, as a stream. @param {object} completion @param {Meta} meta */
function streamOf(completion, meta) {
  const json = JSON.stringify(completion)
  const channel = new Channel(meta)
  channel.push(native.chunksOf(json), 0)
  channel.complete(meta, json)
  return new ChatStream(channel)
}

exports.Channel = Channel
exports.ChatStream = ChatStream
exports.sourceOf = sourceOf
exports.streamOf = streamOf
