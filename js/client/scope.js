'use strict'
// The call options that `withOptions` has set for the code that is running.
const { AsyncLocalStorage } = require('node:async_hooks')
const { isSignal } = require('./signals')

/**
 * @import { Session } from './session'
 * @import { CallOptions } from '../../index.js'
 */

/**
 * One for all clients: up to Node 22, each storage that has been used slows every promise, and is never collected.
 * @type {AsyncLocalStorage<Map<Session, CallOptions>> | undefined}
 */
let storage

/** @param {unknown} value @returns {value is Record<string, any>} */
const isRecord = (value) => typeof value === 'object' && value !== null && !Array.isArray(value) && !isSignal(value)

/** Their names and values are for the engine to check, at each call. @param {unknown} options @param {string} usage */
function checkCallOptions(options, usage) {
  if (!isRecord(options)) throw new TypeError(`The call options must be an object: ${usage}`)
}

/** @param {object} headers @returns {[string, unknown][]} */
function headerEntries(headers) {
  const entries = headers instanceof Headers || headers instanceof Map ? [...headers] : Object.entries(headers)
  return entries.map(([name, value]) => [String(name).toLowerCase(), value])
}

/**
 * `own` wins where it is not undefined, and its headers each by name. What is no object is left to be refused.
 * @template {CallOptions | undefined} T
 * @param {CallOptions | undefined} defaults @param {T} own
 * @returns {T}
 */
function merge(defaults, own) {
  if (!defaults || !isRecord(own ?? {})) return own
  /** @type {any} */
  const merged = { ...defaults }
  for (const [name, value] of Object.entries(own ?? {})) if (value !== undefined) merged[name] = value
  if (isRecord(defaults.headers) && isRecord(own?.headers)) {
    merged.headers = Object.fromEntries([...headerEntries(defaults.headers), ...headerEntries(own.headers)])
  }
  return merged
}

/**
 * A call's options, on top of those in scope.
 * @template {CallOptions | undefined} T
 * @param {Session} session @param {T} own
 */
function inScope(session, own) {
  return storage ? merge(storage.getStore()?.get(session), own) : own
}

/**
 * @template T
 * @param {Session} session @param {CallOptions} options @param {() => T} run
 */
function withOptions(session, options, run) {
  checkCallOptions(options, 'withOptions({ priority: 1 }, run)')
  if (typeof run !== 'function') throw new TypeError('Give withOptions a function that starts the calls, not its result')
  storage ??= new AsyncLocalStorage()
  const outer = storage.getStore()
  return storage.run(new Map(outer).set(session, merge(outer?.get(session) ?? {}, options)), run)
}

exports.checkCallOptions = checkCallOptions
exports.inScope = inScope
exports.withOptions = withOptions
