'use strict'
// A client's `apiKey` functions: calls them when the engine asks, and keeps what they throw for an error's `cause`.
const { AsyncResource } = require('node:async_hooks')

/** @import { ClientOptions } from '../../index.js' */

const MOST_THROWN = 64
/** One asking serves many callers, so none of their contexts may choose the key. This one is older than all of them. */
const OUTSIDE = new AsyncResource('LlmBreakwaterKey')

class KeyFunctions {
  #native
  #functions
  /** By asking, the oldest first. @type {Map<number, unknown>} */
  #thrown = new Map()

  /** @param {import('../bridge/native').Bridge} native @param {((() => unknown) | undefined)[]} functions */
  constructor(native, functions) {
    this.#native = native
    this.#functions = functions
  }

  /** Nothing if every key is a string. @param {import('../bridge/native').Bridge} native @param {ClientOptions} [options] */
  static of(native, options = {}) {
    const entries = options.providers ?? [options]
    const functions = entries.map((entry) => (typeof entry.apiKey === 'function' ? entry.apiKey.bind(entry) : undefined))
    return functions.some(Boolean) ? new KeyFunctions(native, functions) : undefined
  }

  /** @param {import('../bridge/native').Key} message */
  ask({ entry, asking }) {
    void OUTSIDE.runInAsyncScope(this.#answer, this, entry, asking)
  }

  /** A call that fails long after its asking gets the latest error in place of its own. @param {number} asking */
  thrownAt(asking) {
    return this.#thrown.has(asking) ? this.#thrown.get(asking) : [...this.#thrown.values()].at(-1)
  }

  /** @param {number} entry @param {number} asking */
  async #answer(entry, asking) {
    try {
      const key = await this.#functions[entry]?.()
      if (typeof key === 'string') this.#native.giveKey(asking, key)
      else this.#native.giveNoKey(asking, key === null || key === undefined ? String(key) : `a value of type ${typeof key}`)
    } catch (error) {
      const [oldest] = this.#thrown.keys()
      if (this.#thrown.size === MOST_THROWN && oldest !== undefined) this.#thrown.delete(oldest)
      this.#thrown.set(asking, error)
      this.#native.giveNoKey(asking)
    }
  }
}

exports.KeyFunctions = KeyFunctions
