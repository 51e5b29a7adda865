'use strict'
// Runs functions when the native line says so.
const native = require('../bridge/binding')
const { apiError, checked } = require('../client/errors')
const { theBridge } = require('../bridge')
const { optionsJson } = require('../bridge/serialize')
const { unwatch, watch } = require('../client/signals')
const { checkTask } = require('./task')

/** @import { Bridge } from '../bridge' */

/** A function that waits in line. `turn` tells whether its turn came as a message. */
class Waiter {
  /** @type {(wasMessaged: boolean | Promise<never>) => void} */
  #resolve = Boolean
  /** @type {Promise<boolean>} */
  turn = new Promise((resolve) => (this.#resolve = resolve))

  /**
   * @param {Bridge} bridge @param {import('../bridge/native').TaskQueue} line @param {number} id @param {number} arrival
   * @param {number} [priority] @param {AbortSignal} [signal]
   */
  constructor(bridge, line, id, arrival, priority, signal) {
    this.bridge = bridge
    this.line = line
    this.id = id
    this.arrival = arrival
    this.priority = priority
    this.signal = signal
    bridge.receivers.set(id, this)
    bridge.hold()
    watch(signal, this)
  }

  receive() {
    this.leave(true)
  }

  /** Its only message says that its turn has come. */
  fail() {
    this.leave(true)
  }

  /** @param {unknown} reason */
  abort(reason) {
    // If it is too late to cancel, its turn is on the way, and it will pass that on unused.
    if (this.line.cancel(this.arrival, this.priority)) this.leave(Promise.reject(reason))
  }

  /** @param {boolean | Promise<never>} turn */
  leave(turn) {
    this.bridge.receivers.delete(this.id)
    this.bridge.release()
    unwatch(this.signal, this)
    this.#resolve(turn)
  }
}

class GlobalRequestQueue {
  #bridge = theBridge()
  #native

  /** @param {object} [options] */
  constructor(options) {
    this.#native = checked(() => new native.TaskQueue(this.#bridge.native, optionsJson(options)))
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
    const id = this.#bridge.nextId()
    const arrival = checked(() => this.#native.enqueue(id, priority))
    if (arrival === false) throw apiError('EQUEUEFULL', 'The queue is full (maxSize)')
    const wasMessaged =
      arrival !== true && (await new Waiter(this.#bridge, this.#native, id, arrival, priority, signal).turn)
    try {
      if (wasMessaged) this.#native.started()
      if (signal?.aborted) throw signal.reason
      return await fn()
    } finally {
      const next = this.#bridge.receivers.get(this.#native.finished() ?? 0)
      if (next instanceof Waiter) next.leave(false)
    }
  }
}

exports.GlobalRequestQueue = GlobalRequestQueue
