'use strict'
// Runs a function as often as the native retry policy and breaker allow.
const { EventEmitter } = require('node:events')
const { clearTimeout, setTimeout } = require('node:timers')
const native = require('./binding')
const { RetryExhaustedError, apiError, checked, hide } = require('./errors')
const { emitSafely } = require('./listeners')
const { optionsJson } = require('./serialize')
const { unwatch, watch } = require('./signals')
const { checkTask } = require('./task')

/** By the native state's number. */
const EVENTS = ['close', 'halfOpen', 'open']
const [CLOSED, OPEN] = [0, 2]
const [NOT_RETRIED, EXHAUSTED] = [-1, -2]
const LONGEST_TIMER = 2 ** 31 - 1

class SafeRetryHandler extends EventEmitter {
  #native
  #state = CLOSED
  #lastId = 0

  /** @param {object} [options] */
  constructor(options) {
    super()
    this.#native = checked(() => new native.RetryHandler(optionsJson(options)))
  }

  /**
   * @template T
   * @param {() => T | Promise<T>} fn @param {{ signal?: AbortSignal }} [options]
   * @returns {Promise<T>}
   */
  async execute(fn, options) {
    checkTask(fn, options, ['signal'])
    const id = (this.#lastId = (this.#lastId + 1) % 2 ** 30)
    const signal = options?.signal
    for (let attempts = 1, cause; ; attempts++) {
      const isAdmitted = this.#native.begin(id)
      if (this.#state !== CLOSED) this.#announce()
      if (!isAdmitted) throw this.#openError(attempts - 1, cause)
      try {
        const result = await (signal ? untilAborted(fn(), signal) : fn())
        this.#native.succeeded(id)
        if (this.#state !== CLOSED) this.#announce()
        return result
      } catch (error) {
        cause = error
      }
      await this.#backOff(id, attempts, cause, signal)
    }
  }

  /** Throws if there is to be no retry. @param {number} id @param {number} attempts @param {any} error @param {AbortSignal} [signal] */
  async #backOff(id, attempts, error, signal) {
    const status = [error?.statusCode, error?.status].find(Number.isInteger)
    if (signal?.aborted) this.#native.ended(id)
    const delay = signal?.aborted ? NOT_RETRIED : this.#native.failed(id, attempts, status)
    this.#announce()
    if (delay === NOT_RETRIED) throw signal?.aborted ? signal.reason : error
    if (delay === EXHAUSTED) {
      const exhausted = new RetryExhaustedError(`Gave up after ${attempts} attempts: ${error?.message ?? error}`, status)
      throw hide(Object.assign(exhausted, { attempts }, typeof error?.code === 'string' && { code: error.code }), 'cause', error)
    }
    let timer
    const waited = new Promise((resolve) => (timer = setTimeout(resolve, Math.min(delay, LONGEST_TIMER))))
    await (signal ? untilAborted(waited, signal) : waited).finally(clearTimeout.bind(undefined, timer))
  }

  /** @param {number} attempts @param {unknown} cause */
  #openError(attempts, cause) {
    const error = apiError('EOPENBREAKER', 'The circuit is open', { cause })
    const retryAfter = this.#native.tick()
    return Object.assign(error, { attempts }, retryAfter !== null && { retryAfter })
  }

  #announce() {
    const state = this.#native.state()
    if (state === this.#state) return
    this.#state = state
    emitSafely(this, EVENTS[state])
    if (state === OPEN) this.#awaitReset()
  }

  #awaitReset() {
    const left = this.#native.tick()
    if (left === null) return this.#announce()
    const self = new WeakRef(this)
    setTimeout(SafeRetryHandler.#onReset, Math.min(left, LONGEST_TIMER), self).unref()
  }

  /** @param {WeakRef<SafeRetryHandler>} self */
  static #onReset(self) {
    const handler = self.deref()
    if (handler) handler.#awaitReset()
  }
}

/**
 * @template T
 * @param {T | Promise<T>} work @param {AbortSignal} signal
 * @returns {Promise<T>}
 */
function untilAborted(work, signal) {
  return new Promise((resolve, abort) => {
    const watcher = { abort }
    if (signal.aborted) abort(signal.reason)
    watch(signal, watcher)
    void Promise.resolve(work)
      .then(resolve, abort)
      .finally(() => unwatch(signal, watcher))
  })
}

exports.SafeRetryHandler = SafeRetryHandler
