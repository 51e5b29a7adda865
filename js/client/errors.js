'use strict'
const { theBridge } = require('../bridge')

/**
 * @import { Labels } from './labels'
 * @import { Failure } from '../bridge/native'
 * @typedef {import('../../index.js').ApiError['code']} Code
 */

class ApiError extends Error {
  /** @param {string} message @param {number} [statusCode] */
  constructor(message, statusCode) {
    super(message)
    /** @type {Code} */
    this.code = codeOf(statusCode)
    if (statusCode !== undefined) this.statusCode = this.status = statusCode
    this.attempts = 0
    this.timestamp = new Date().toISOString()
  }
}

class RetryExhaustedError extends ApiError {}

for (const { name, prototype } of [ApiError, RetryExhaustedError]) hide(prototype, 'name', name)

/** @param {number} [status] @returns {Code} */
function codeOf(status = 500) {
  /** @type {Record<number, Code>} */
  const known = { 401: 'EAUTH', 402: 'EQUOTA', 403: 'EAUTH', 408: 'EUPSTREAM', 429: 'ERATELIMIT' }
  return known[status] ?? (status >= 400 && status < 500 ? 'EBADREQUEST' : 'EUPSTREAM')
}

/**
 * Sets a property that `JSON.stringify` and loggers pass over.
 * @template {object} T
 * @param {T} target @param {string} name @param {unknown} value
 */
function hide(target, name, value) {
  return Object.defineProperty(target, name, { value, enumerable: false, writable: true, configurable: true })
}

/**
 * @param {Code} code @param {string} message @param {{ cause?: unknown, labels?: Labels }} [more]
 * @returns {ApiError}
 */
function apiError(code, message, { cause, labels } = {}) {
  const error = Object.assign(new ApiError(message), { code }, labels)
  return cause === undefined ? error : hide(error, 'cause', cause)
}

/** @param {Labels} [labels] */
function cutOffError(labels) {
  return apiError('ESHUTDOWN', 'The client was shut down before the call ended', { labels })
}

/** @param {Failure} failure @param {Labels} [labels] @returns {ApiError} */
function errorFrom(failure, labels) {
  const error = new (failure.exhausted ? RetryExhaustedError : ApiError)(failure.message, failure.status ?? undefined)
  const { code, attempts, provider, retryAfter, requestId, waitedFor } = failure
  const errors = failure.errors.length > 0 ? failure.errors.map((each) => errorFrom(each, labels)) : undefined
  const known = Object.entries({ code, attempts, provider, retryAfter, requestId, waitedFor, errors, ...labels })
  Object.assign(error, Object.fromEntries(known.filter(([, value]) => value !== null && value !== undefined)))
  if (failure.cause) hide(error, 'cause', theBridge().client(failure.cause.client)?.keys?.thrownAt(failure.cause.id))
  return failure.error === null ? error : hide(error, 'error', failure.error)
}

/**
 * Runs native code, which reports a wrong argument as a plain Error.
 * @template T
 * @param {() => T} run
 * @returns {T}
 */
function checked(run) {
  try {
    return run()
  } catch (error) {
    const { code, message } = /** @type {Error & { code?: string }} */ (error)
    // napi's own words for these speak of Rust's types.
    const type = code?.match(/(.+)Expected$/)?.[1]
    if (type) throw new TypeError(`An argument is not of type ${type.toLowerCase()}`)
    throw code === 'InvalidArg' ? new TypeError(message) : error
  }
}

exports.ApiError = ApiError
exports.RetryExhaustedError = RetryExhaustedError
exports.apiError = apiError
exports.checked = checked
exports.cutOffError = cutOffError
exports.errorFrom = errorFrom
exports.hide = hide
