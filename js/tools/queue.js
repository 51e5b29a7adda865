'use strict'
// Runs functions when the native line says so.
const native = require('../bridge/binding')
const { apiError, checked } = require('../client/errors')
const { thePort } = require('../bridge/port')
const { optionsJson } = require('../bridge/serialize')
const { unwatch, watch } = require('../client/signals')
const { checkTask } = require('./task')

/** @import { Port } from '../bridge/port' */

const FULL = -1

/** A function's place in line. `turn` tells whether its turn came as a message. */
class Waiter {
  /** @type {(wasMessaged: boolean | Promise<never>) => void} */
  #resolve = Boolean
  /** @type {Promise<boolean>} */
  turn = new Promise((resolve) => (this.#resolve = resolve))

  /**
   * @param {Port} port @param {import('../bridge/native').TaskQueue} line @param {number} id @param {number} arrival
   * @param {number} [priority] @param {AbortSignal} [signal]
   */
  constructor(port, line, id, arrival, priority, signal) {
    this.port = port
    this.line = line
    this.id = id
    this.arrival = arrival
    this.priority = priority
    this.signal = signal
    port.receivers.set(id, this)
    port.hold()
    watch(signal, this)
  }

  receive() {
    this.leave(true)
  }

  /** @param {unknown} reason */
  abort(reason) {
    // If it is too late to cancel, its turn is on the way, and it will pass that on unused.
    if (this.line.cancel(this.arrival, this.priority)) this.leave(Promise.reject(reason))
  }

  /** @param {boolean | Promise<never>} turn */
  leave(turn) {
    this.port.receivers.delete(this.id)
    this.port.release()
    unwatch(this.signal, this)
    this.#resolve(turn)
  }
}

class GlobalRequestQueue {
  #port = thePort()
  #native
  #enqueue
  #finished

  /** @param {object} [options] */
  constructor(options) {
    this.#native = checked(() => new native.TaskQueue(this.#port.link, optionsJson(options)))
    this.#enqueue = this.#native.enqueuer()
    this.#finished = this.#native.finisher()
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
    const priority = options?.priority
    const signal = options?.signal
    const id = this.#port.nextId()
    const arrival = this.#arrive(id, priority)
    const wasMessaged = arrival > 0 && (await new Waiter(this.#port, this.#native, id, arrival, priority, signal).turn)
    try {
      if (wasMessaged) this.#native.started()
      if (signal?.aborted) throw signal.reason
      return await fn()
    } finally {
      const next = this.#port.receivers.get(this.#finished())
      if (next instanceof Waiter) next.leave(false)
    }
  }

  /** @param {number} id @param {number} [priority] */
  #arrive(id, priority) {
    const arrival = checked(() => this.#enqueue(id, priority))
    if (arrival === FULL) throw apiError('EQUEUEFULL', 'The queue is full (maxSize)')
    return arrival
  }
}

exports.GlobalRequestQueue = GlobalRequestQueue
