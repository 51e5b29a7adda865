'use strict'
// Runs a function as often as the native retry policy and breaker allow.
const { EventEmitter } = require('node:events')
const { clearTimeout, setTimeout } = require('node:timers')
const native = require('./binding')
const { RetryExhaustedError, apiError, checked, hide } = require('./errors')
const { emitSafely } = require('./listeners')
const { optionsJson } = require('./serialize')
const { untilAborted } = require('./signals')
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
        const result = await untilAborted(fn(), signal)
        this.#native.succeeded(id)
        if (this.#state !== CLOSED) this.#announce()
        return result
      } catch (error) {
        cause = error
      }
      await this.#backOff(id, attempts, cause, signal)
    }
  }

  /**
   * Throws if there is to be no retry.
   * @param {number} id @param {number} attempts @param {any} error @param {AbortSignal} [signal]
   */
  async #backOff(id, attempts, error, signal) {
    if (signal?.aborted) {
      this.#native.ended(id)
      this.#announce()
      throw signal.reason
    }
    const status = [error?.statusCode, error?.status].find(Number.isInteger)
    const delay = this.#native.failed(id, attempts, status)
    this.#announce()
    if (delay === NOT_RETRIED) throw error
    if (delay === EXHAUSTED) throw exhaustedError(attempts, status, error)
    let timer
    const waited = new Promise((resolve) => (timer = setTimeout(resolve, Math.min(delay, LONGEST_TIMER))))
    try {
      await untilAborted(waited, signal)
    } finally {
      clearTimeout(timer)
    }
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

/** @param {number} attempts @param {number | undefined} status @param {any} cause Anything can be thrown. */
function exhaustedError(attempts, status, cause) {
  const reason = [cause?.message, cause].find((text) => typeof text === 'string') ?? 'see the cause'
  const error = new RetryExhaustedError(`Gave up after ${attempts} attempts: ${reason}`, status)
  error.attempts = attempts
  if (typeof cause?.code === 'string') error.code = cause.code
  return hide(error, 'cause', cause)
}

exports.SafeRetryHandler = SafeRetryHandler
