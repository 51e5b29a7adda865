// The Responses that a mock has stored, for `previous_response_id` and references to their items.
'use strict'

/** @typedef {{ response: any, input: any[] }} Stored `input` is the whole conversation that led to it. */

class ResponseStore {
  /** @type {Map<string, Stored>} */
  #responses = new Map()
  /** Each output item, and the response that it came in. @type {Map<string, { item: any, response: any }>} */
  #items = new Map()
  #capacity

  /** @param {number} capacity */
  constructor(capacity) {
    this.#capacity = capacity
  }

  /** @param {any} body The request. @param {any} response */
  add(body, response) {
    if (body.store === false || this.#capacity === 0) return
    this.#responses.set(response.id, { response, input: this.conversation(body) })
    for (const item of response.output) this.#items.set(item.id, { item, response })
    if (this.#responses.size <= this.#capacity) return
    const [{ response: oldest }] = this.#responses.values()
    this.#responses.delete(oldest.id)
    for (const item of oldest.output) this.#items.delete(item.id)
  }

  /** @param {string} id */
  response(id) {
    return this.#responses.get(id)?.response
  }

  /** @param {string} id */
  item(id) {
    return this.#items.get(id)
  }

  /**
   * A request's items, after those of the response that it continues, with known references filled in.
   * @param {any} body
   * @returns {any[]}
   */
  conversation({ previous_response_id: id, input = [] }) {
    const previous = this.#responses.get(id)
    /** @type {any[]} */
    const items = Array.isArray(input) ? input : [{ role: 'user', content: input }]
    const own = items.map((item) => (isReference(item) && this.item(item.id)?.item) || item)
    return previous ? [...previous.input, ...previous.response.output, ...own] : own
  }
}

/** @param {any} item */
const isReference = (item) => item?.type === 'item_reference' || (item?.id && !item.type && !item.role)

exports.ResponseStore = ResponseStore
exports.isReference = isReference
