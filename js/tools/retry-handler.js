'use strict'
// Runs a function as often as the native retry policy and breaker allow.
const { EventEmitter } = require('node:events')
const { clearTimeout, setTimeout } = require('node:timers')
const native = require('../bridge/binding')
const { RetryExhaustedError, apiError, checked, hide } = require('../client/errors')
const { emitSafely } = require('../client/listeners')
const { optionsJson } = require('../bridge/serialize')
const { untilAborted } = require('../client/signals')
const { checkTask } = require('./task')

/** By the state that the circuit has reached. */
const EVENTS = { closed: 'close', halfOpen: 'halfOpen', open: 'open' }
const LONGEST_TIMER = 2 ** 31 - 1

class SafeRetryHandler extends EventEmitter {
  #policy
  #state = 'closed'
  #lastId = 0

  /** @param {object} [options] */
  constructor(options) {
    super()
    this.#policy = checked(() => new native.RetryHandler(optionsJson(options)))
  }

  /**
   * @template T
   * @param {() => T | Promise<T>} fn @param {{ signal?: AbortSignal }} [options]
   * @returns {Promise<T>}
   */
  async execute(fn, options) {
    checkTask(fn, options, ['signal'])
    const id = (this.#lastId = (this.#lastId % (2 ** 30 - 1)) + 1)
    const signal = options?.signal
    for (let attempts = 1, cause; ; attempts++) {
      this.#begin(id, attempts - 1, cause)
      try {
        const result = await untilAborted(fn(), signal)
        this.#policy.succeeded(id)
        if (this.#state !== 'closed') this.#announce()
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
      this.#policy.ended(id)
      this.#announce()
      throw signal.reason
    }
    const status = [error?.statusCode, error?.status].find(Number.isInteger)
    const delay = this.#policy.failed(id, attempts, status)
    this.#announce()
    if (delay === 'notRetried') throw error
    if (delay === 'exhausted') throw exhaustedError(attempts, status, error)
    let timer
    const waited = new Promise((resolve) => (timer = setTimeout(resolve, Math.min(delay, LONGEST_TIMER))))
    try {
      await untilAborted(waited, signal)
    } finally {
      clearTimeout(timer)
    }
  }

  /** Throws if the circuit is open. @param {number} id @param {number} attempts So far. @param {unknown} cause */
  #begin(id, attempts, cause) {
    const isAdmitted = this.#policy.begin(id)
    if (this.#state !== 'closed') this.#announce()
    if (isAdmitted) return
    const error = apiError('EOPENBREAKER', 'The circuit is open', { cause })
    const retryAfter = this.#policy.tick()
    throw Object.assign(error, { attempts }, retryAfter !== null && { retryAfter })
  }

  #announce() {
    const state = this.#policy.state()
    if (state === this.#state) return
    this.#state = state
    emitSafely(this, EVENTS[state])
    if (state === 'open') this.#awaitReset()
  }

  #awaitReset() {
    const left = this.#policy.tick()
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
