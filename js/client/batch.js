'use strict'
// Feeds a batch's items to the engine and yields their results. Only `window` items are held at a time.
const { clearTimeout, setTimeout } = require('node:timers')
const { isAsyncFunction } = require('node:util').types
const { ApiError, apiError, checked } = require('./errors')
const { labelsOf } = require('./labels')
const { callSafely } = require('./listeners')
const { Form, perform } = require('./perform')
const { optionsJson } = require('../bridge/serialize')
const { unwatch, watch } = require('./signals')

/**
 * @import { Session } from './session'
 * @typedef {import('../../index.js').BatchOptions<any>} Options
 * @typedef {{ item: unknown, index: number, response?: unknown, error?: unknown }} Result
 */

/** How long a stopped batch waits for an item that its source has been asked for, and may never give. */
const SOURCE_GRACE = 1000

class Batch {
  /** @type {Set<import('./call').Call>} */
  calls = new Set()
  /** @type {Result[]} */
  #results = []
  #pulled = 0
  #read = 0
  #done = 0
  #failed = 0
  #startedAt = 0
  /** @type {'open' | 'pulling' | 'ended'} */
  #source = 'open'
  /** Thrown once every result has been read. @type {{ error: unknown } | undefined} */
  #stopped
  /** The source threw. The items that it gave before are still sent. @type {{ error: unknown } | undefined} */
  #broken
  /** @type {NodeJS.Timeout | undefined} */
  #grace
  #wake = () => {}

  /** @param {Session} session @param {any} items @param {Options} [options] */
  constructor(session, items, options) {
    if (typeof items === 'string' || !(items?.[Symbol.asyncIterator] ?? items?.[Symbol.iterator])) {
      throw new TypeError('items must be an array, an iterable or an async iterable')
    }
    if (isAsyncFunction(options?.request)) {
      throw new TypeError('request must not be async: do slow work in an async generator, and give that as items')
    }
    this.native = checked(() => session.native.batch(optionsJson(options)))
    this.window = this.native.window()
    this.session = session
    this.items = items
    this.options = options ?? {}
    /** @type {number | undefined} */
    this.total = [items.length, items.size].find(Number.isInteger)
  }

  /** @returns {AsyncGenerator<Result>} */
  async *results() {
    const { session, items } = this
    const { signal } = this.options
    const isAsync = Symbol.asyncIterator in items
    const iterator = isAsync ? items[Symbol.asyncIterator]() : items[Symbol.iterator]()
    const shutDown = () => this.stop(apiError('ESHUTDOWN', 'The client has been shut down'))
    this.#startedAt = performance.now()
    if (signal?.aborted) this.stop(signal.reason)
    if (session.isShutDown) shutDown()
    watch(signal, this)
    session.onShutdown.add(shutDown)
    try {
      void this.#pull(iterator, isAsync)
      while (this.#read < this.#pulled || this.#mayGetMore()) {
        if (this.#results.length === 0) await new Promise((resolve) => (this.#wake = () => resolve(undefined)))
        for (const result of this.#results.splice(0)) {
          yield result
          this.#read++
          if (this.#source === 'open') void this.#pull(iterator, isAsync)
        }
      }
      const ending = this.#stopped ?? this.#broken
      if (ending) throw ending.error
    } finally {
      this.#stopped ??= { error: undefined }
      this.options = { ...this.options, onProgress: undefined }
      unwatch(signal, this)
      session.onShutdown.delete(shutDown)
      clearTimeout(this.#grace)
      // The source may yet give the item that it was asked for.
      this.native.halt()
      for (const call of this.calls) call.abort(undefined)
      if (iterator.return) callSafely("The source of a batch's items", iterator.return, iterator, [])
    }
  }

  #mayGetMore() {
    return this.#source === 'pulling' || (this.#source === 'open' && !this.#stopped)
  }

  /** Attempts in flight may end; nothing more is pulled or sent. @param {unknown} error */
  stop(error) {
    if (this.#stopped) return
    this.#stopped = { error }
    this.native.halt()
    if (this.#source === 'pulling') this.#grace = setTimeout(() => this.#setSource('ended'), SOURCE_GRACE)
    this.#wake()
  }

  /** @param {unknown} reason */
  abort(reason) {
    this.stop(reason)
  }

  /** @param {any} iterator @param {boolean} isAsync */
  async #pull(iterator, isAsync) {
    this.#source = 'pulling'
    try {
      while (!this.#stopped && this.#pulled - this.#read < this.window) {
        const { done, value } = isAsync ? await iterator.next() : iterator.next()
        if (done) {
          this.total = this.#pulled
          return this.#setSource('ended')
        }
        void this.#run(value, this.#pulled++)
      }
      this.#setSource('open')
    } catch (error) {
      this.#broken = { error }
      this.#setSource('ended')
    }
  }

  /** @param {'open' | 'ended'} state */
  #setSource(state) {
    this.#source = state
    this.#wake()
  }

  /** @param {unknown} item @param {number} index */
  async #run(item, index) {
    const { request } = this.options
    const labels = labelsOf(this.options)
    /** @type {Result} */
    const result = { item, index }
    try {
      result.response = await perform(this.session, Form.chat, request ? request(item) : item, labels, this)
    } catch (cause) {
      if (!(cause instanceof ApiError)) result.error = apiError('EINVALID', 'request(item) threw', { cause, labels })
      else result.error = cause.code === 'ESHUTDOWN' && this.#stopped ? this.#stopped.error : cause
      this.#failed++
    }
    this.#done++
    this.#results.push(result)
    this.#reportProgress()
    this.#wake()
  }

  #reportProgress() {
    const { total, options } = this
    if (!options.onProgress) return
    const ended = this.#done
    const eta = total === undefined ? undefined : ((performance.now() - this.#startedAt) / ended) * (total - ended)
    callSafely('onProgress', options.onProgress, options, [{ done: ended, failed: this.#failed, total, eta }])
  }
}

exports.Batch = Batch
