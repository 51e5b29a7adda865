'use strict'
// Turns options and requests into the JSON that Rust checks.
const { isLogger } = require('../client/log')
const { isSignal } = require('../client/signals')

const UNWRITABLE = 'cannot be written as JSON: something in there is circular, nested too deeply, or a bigint'
/**
 * From this length, copying a string out costs this thread less than escaping it. That halves the thread's time for a
 * prompt of 4 KB, and leaves an eighth of it for one of 100 KB.
 */
const LONG = 192
/** request > messages > message > content > part > image_url > url */
const DEEPEST = 6
/** Where the long strings are. Other objects are left to JSON.stringify, which finds a cycle at once. */
const HOLDERS = new Set(['messages', 'input', 'content', 'image_url', 'input_audio', 'file'])

/** Keeps what JSON would drop or turn into null, so that Rust can name it. @param {unknown} value */
function keepAll(value) {
  if (value === undefined) return null
  if (typeof value === 'function') return '\0function'
  if (typeof value === 'bigint') return String(BigInt.asUintN(64, value))
  if (typeof value === 'string') return value.toWellFormed()
  if (value instanceof Headers || value instanceof Map) return Object.fromEntries(value)
  if (typeof value !== 'number' || Number.isFinite(value)) return value
  return Number.isNaN(value) ? '\0NaN' : Math.sign(value) * Number.MAX_VALUE
}

/** @param {unknown} options @returns {string} */
function optionsJson(options = {}) {
  try {
    return JSON.stringify(options, function (name, value) {
      // In `body`, null removes a field, and undefined must not.
      if (name === 'body' && value && typeof value === 'object') return JSON.parse(JSON.stringify(value))
      // A logger is circular, and stays here.
      if (name === 'logger' && this === options && value) return isLogger(value) ? keepAll(isLogger) : typeof value
      return name === 'signal' && this === options && isSignal(value) ? undefined : keepAll(value)
    })
  } catch (cause) {
    throw new TypeError(`The options ${UNWRITABLE}`, { cause })
  }
}

/** @param {any} options @returns {string | undefined} Nothing if Rust has no need of them. */
function callOptionsJson(options) {
  if (options === undefined || options === null) return undefined
  if (typeof options !== 'object') return optionsJson(options)
  let priority
  for (const name in options) {
    const value = options[name]
    const staysHere = (name === 'signal' && isSignal(value)) || (name === 'tag' && typeof value === 'string')
    if (name === 'priority' && Number.isFinite(value)) priority = value
    else if (!staysHere && isSignal(options)) throw new TypeError('options must be { signal }, not the signal itself')
    else if (!staysHere) return optionsJson(options)
  }
  return priority === undefined ? undefined : `{"priority":${priority}}`
}

/**
 * Moves long strings to `strings`, in the JSON's order, and leaves `placeholder` for each. Copies what it changes.
 * @param {any} value @param {string} placeholder @param {string[]} strings @param {number} depth
 */
function extract(value, placeholder, strings, depth) {
  if (typeof value === 'string' && value.length >= LONG) {
    strings.push(value)
    return placeholder
  }
  if (typeof value !== 'object' || value === null || depth === DEEPEST || value.toJSON) return value
  let copy = value
  if (Array.isArray(value)) {
    for (let index = 0; index < value.length; index++) {
      const before = strings.length
      const item = extract(value[index], placeholder, strings, depth + 1)
      if (strings.length === before) continue
      if (copy === value) copy = value.slice()
      copy[index] = item
    }
    return copy
  }
  for (const name in value) {
    const field = value[name]
    const isString = typeof field === 'string'
    if (isString && field.length < LONG) continue
    if (((depth === 0 || !isString) && !HOLDERS.has(name)) || !Object.hasOwn(value, name)) continue
    const before = strings.length
    const item = extract(field, placeholder, strings, depth + 1)
    if (strings.length === before) continue
    if (copy === value) copy = { ...value }
    copy[name] = item
  }
  return copy
}

/** @param {unknown} request @param {string} placeholder @param {string[]} strings @returns {string} */
function requestJson(request, placeholder, strings) {
  try {
    return JSON.stringify(extract(request, placeholder, strings, 0)) ?? 'null'
  } catch (cause) {
    throw new TypeError(`The request ${UNWRITABLE}`, { cause })
  }
}

exports.callOptionsJson = callOptionsJson
exports.optionsJson = optionsJson
exports.requestJson = requestJson
