'use strict'
// Runs functions when the native line says so.
const native = require('./binding')
const { apiError, checked } = require('./errors')
const { Kind, thePort } = require('./port')
const { optionsJson } = require('./serialize')
const { unwatch, watch } = require('./signals')
const { checkTask } = require('./task')

const FULL = -1

class GlobalRequestQueue {
  #port = thePort()
  #native

  /** @param {object} [options] */
  constructor(options) {
    this.#native = checked(() => new native.TaskQueue(this.#port.link, optionsJson(options)))
  }

  get size() {
    return this.#native.size()
  }

  /**
   * @template T
   * @param {() => T | Promise<T>} fn @param {{ priority?: number, signal?: AbortSignal }} [options]
   * @returns {Promise<T>}
   */
  async enqueue(fn, options) {
    checkTask(fn, options, ['priority', 'signal'])
    const { priority, signal } = options ?? {}
    const id = this.#port.nextId()
    const arrival = checked(() => this.#native.enqueue(id, priority))
    if (arrival === FULL) throw apiError('EQUEUEFULL', 'The queue is full (maxSize)')
    const wasMessaged = arrival > 0 && (await this.#turn(id, arrival, priority, signal))
    try {
      if (wasMessaged) this.#native.started()
      if (signal?.aborted) throw signal.reason
      return await fn()
    } finally {
      const next = this.#native.finished()
      if (next) this.#port.receivers.get(next)?.receive([Kind.go, next], false)
    }
  }

  /**
   * @param {number} id @param {number} arrival @param {number} [priority] @param {AbortSignal} [signal]
   * @returns {Promise<boolean>} Whether the turn came as a message.
   */
  #turn(id, arrival, priority, signal) {
    const port = this.#port
    return new Promise((resolve, reject) => {
      const leave = () => {
        port.receivers.delete(id)
        port.release()
        unwatch(signal, waiter)
      }
      const waiter = {
        receive: (/** @type {unknown} */ _message, wasMessaged = true) => {
          leave()
          resolve(wasMessaged)
        },
        abort: (/** @type {unknown} */ reason) => {
          // If it is too late to cancel, its turn is on the way, and it will pass that on unused.
          if (!this.#native.cancel(arrival, priority)) return
          leave()
          reject(reason)
        },
      }
      port.receivers.set(id, waiter)
      port.hold()
      watch(signal, waiter)
    })
  }
}

exports.GlobalRequestQueue = GlobalRequestQueue
