'use strict'
// Calls on their way to the engine. Those of one turn of the event loop cross together: as one run of text, and the
// numbers that src/node/submission.rs cuts it by. Crossing one by one takes this thread an eighth longer for prompts
// of 300 bytes and of 4 KB.

/** @typedef {import('./native').Client | import('./native').Batch} Target */

/** A long loop of calls is started, and held to the queue's bounds, while it still runs. */
const MOST_NUMBERS = 512
const MOST_PARTS = 16
/** Joining copies, so a text of this length is a part by itself. */
const PART_LENGTH = 32 * 1024

class Outgoing {
  /** @type {Target | undefined} */
  #target
  #numbers = new Uint32Array(MOST_NUMBERS)
  #count = 0
  /** @type {string[]} */
  #parts = []
  #lastPart = ''
  #willSend = false

  /**
   * @param {Target} target @param {number} id @param {number} form
   * @param {string} options JSON, or empty.
   * @param {string} template @param {string[]} strings
   */
  add(target, id, form, options, template, strings) {
    const needed = 5 + strings.length
    if (target !== this.#target || this.#count + needed > this.#numbers.length) this.send()
    if (needed > this.#numbers.length) this.#numbers = new Uint32Array(needed)
    this.#target = target
    this.#numbers[this.#count++] = id
    this.#numbers[this.#count++] = form
    this.#numbers[this.#count++] = strings.length
    this.#addText(options)
    this.#addText(template)
    for (const text of strings) this.#addText(text)
    if (this.#parts.length >= MOST_PARTS) this.send()
    if (this.#willSend) return
    this.#willSend = true
    void Promise.resolve().then(this.#sendAtLast)
  }

  send() {
    if (!this.#target) return
    this.#parts.push(this.#lastPart)
    this.#target.start(this.#numbers, this.#count, this.#parts)
    if (this.#numbers.length > MOST_NUMBERS) this.#numbers = new Uint32Array(MOST_NUMBERS)
    this.#target = undefined
    this.#count = 0
    this.#parts = []
    this.#lastPart = ''
  }

  #sendAtLast = () => {
    this.#willSend = false
    this.send()
  }

  /** @param {string} text */
  #addText(text) {
    this.#numbers[this.#count++] = text.length
    if (this.#lastPart.length + text.length > PART_LENGTH && this.#lastPart !== '') {
      this.#parts.push(this.#lastPart)
      this.#lastPart = ''
    }
    this.#lastPart += text
  }
}

exports.Outgoing = Outgoing
