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

/** By the native state's number. */
const EVENTS = ['close', 'halfOpen', 'open']
const [CLOSED, OPEN] = [0, 2]
const [NOT_RETRIED, EXHAUSTED] = [-1, -2]
const LONGEST_TIMER = 2 ** 31 - 1
const JOURNAL_LENGTH = 256

class SafeRetryHandler extends EventEmitter {
  #policy
  /**
   * While the circuit is closed, neither a start (an id) nor a success (a negative id) can change it. They wait here
   * and cross together, because each crossing would cost as much as the rest of the call.
   */
  #journal = new Int32Array(JOURNAL_LENGTH)
  #noted = 0
  #state = CLOSED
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
      if (this.#state === CLOSED) this.#note(id)
      else this.#askLeave(id, attempts - 1, cause)
      try {
        const result = await untilAborted(fn(), signal)
        this.#note(-id)
        if (this.#state !== CLOSED) this.#announce()
        return result
      } catch (error) {
        cause = error
      }
      await this.#backOff(id, attempts, cause, signal)
    }
  }

  /** @param {number} entry */
  #note(entry) {
    this.#journal[this.#noted++] = entry
    if (this.#noted === JOURNAL_LENGTH) this.#informed()
  }

  /** The native policy, once it has heard of all that happened. */
  #informed() {
    if (this.#noted > 0) this.#policy.replay(this.#journal, this.#noted)
    this.#noted = 0
    return this.#policy
  }

  /**
   * Throws if there is to be no retry.
   * @param {number} id @param {number} attempts @param {any} error @param {AbortSignal} [signal]
   */
  async #backOff(id, attempts, error, signal) {
    if (signal?.aborted) {
      this.#informed().ended(id)
      this.#announce()
      throw signal.reason
    }
    const status = [error?.statusCode, error?.status].find(Number.isInteger)
    const delay = this.#informed().failed(id, attempts, status)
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

  /** @param {number} id @param {number} attempts Made so far. @param {unknown} cause */
  #askLeave(id, attempts, cause) {
    const isAdmitted = this.#informed().begin(id)
    this.#announce()
    if (isAdmitted) return
    const error = apiError('EOPENBREAKER', 'The circuit is open', { cause })
    const retryAfter = this.#informed().tick()
    throw Object.assign(error, { attempts }, retryAfter !== null && { retryAfter })
  }

  #announce() {
    const state = this.#informed().state()
    if (state === this.#state) return
    this.#state = state
    emitSafely(this, EVENTS[state])
    if (state === OPEN) this.#awaitReset()
  }

  #awaitReset() {
    const left = this.#informed().tick()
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
