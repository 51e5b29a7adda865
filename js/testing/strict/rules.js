// What the checks of every API share. A check throws a Refusal at the first thing that its provider would refuse.
'use strict'

class Refusal extends Error {
  /** @param {string} message @param {{ status?: number, code?: string, param?: string }} [more] */
  constructor(message, { status = 400, ...fields } = {}) {
    super(message)
    this.reply = { status, error: { message, ...fields } }
  }
}

/** @param {string} names Parted by white space. */
const setOf = (names) => new Set(names.trim().split(/\s+/))

/** @param {object} object @param {Set<string>} known */
const unknownField = (object, known) => Object.keys(object).find((name) => !known.has(name))

/** @param {any} schema */
const topLevelUnion = (schema) => ['oneOf', 'anyOf', 'allOf'].find((keyword) => schema?.[keyword])

/** @param {unknown} id */
const isPlainId = (id) => typeof id === 'string' && /^[a-zA-Z0-9_-]+$/.test(id)

module.exports = { Refusal, isPlainId, setOf, topLevelUnion, unknownField }
