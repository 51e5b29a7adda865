'use strict'
// A Map would do, but the tables that a busy Map discards keep their entries alive through young collections.
// Every call's objects then reach the old generation, which costs a tenth of this thread's time.

const SMALLEST = 256
/** Ids stay small integers, which V8 does not allocate. */
const LAST_ID = 2 ** 30 - 1

/** Values by the ids that it hands out. An id's low bits are its slot. @template T */
class IdTable {
  #ids = new Int32Array(SMALLEST)
  /** @type {(T | undefined)[]} */
  #values = Array.from({ length: SMALLEST })
  #size = 0
  #lastId = 0

  /** @returns {number} Never 0. */
  nextId() {
    do this.#lastId = (this.#lastId % LAST_ID) + 1
    while (this.#ids[this.#slot(this.#lastId)] !== 0)
    return this.#lastId
  }

  /** @param {number} id */
  get(id) {
    const slot = this.#slot(id)
    return this.#ids[slot] === id ? this.#values[slot] : undefined
  }

  /** @param {number} id From `nextId`, and not in use. @param {T} value */
  set(id, value) {
    while (this.#size * 2 >= this.#ids.length || this.#ids[this.#slot(id)] !== 0) this.#resize(this.#ids.length * 2)
    this.#put(id, value)
    this.#size++
  }

  /** @param {number} id */
  delete(id) {
    if (this.get(id) === undefined) return
    this.#ids[this.#slot(id)] = 0
    this.#values[this.#slot(id)] = undefined
    if (--this.#size === 0 && this.#ids.length > SMALLEST * 16) this.#resize(SMALLEST)
  }

  values() {
    return this.#values.filter((value) => value !== undefined)
  }

  /** @param {number} id */
  #slot(id) {
    return id & (this.#ids.length - 1)
  }

  /** @param {number} id @param {T | undefined} value */
  #put(id, value) {
    this.#ids[this.#slot(id)] = id
    this.#values[this.#slot(id)] = value
  }

  /** @param {number} length */
  #resize(length) {
    const [ids, values] = [this.#ids, this.#values]
    this.#ids = new Int32Array(length)
    this.#values = Array.from({ length })
    ids.forEach((id, slot) => id !== 0 && this.#put(id, values[slot]))
  }
}

exports.IdTable = IdTable
