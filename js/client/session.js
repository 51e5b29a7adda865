'use strict'
// What a client's calls share on this side of the boundary: its listeners, its callbacks and its shutdown.
const { readFileSync } = require('node:fs')
const { clearTimeout, setTimeout } = require('node:timers')
const { setImmediate } = require('node:timers/promises')
const native = require('../bridge/binding')
const { Call } = require('./call')
const { checked, cutOffError, errorFrom } = require('./errors')
const { KeyFunctions } = require('./keys')
const { emitSafely, warn } = require('./listeners')
const { writeLog } = require('./log')
const { monitorOf } = require('../tools/monitor')
const { theBridge } = require('../bridge')
const { optionsJson } = require('../bridge/serialize')

const REJECTIONS = ['EOPENBREAKER', 'EQUEUEFULL', 'EBUDGET', 'ESHUTDOWN']
const LONGEST_TIMER = 2 ** 31 - 1

/** @returns {string} The certificates that Node trusts, as PEM. */
function rootCertificates() {
  const tls = /** @type {typeof import('node:tls') & { getCACertificates?(): string[] }} */ (require('node:tls'))
  if (tls.getCACertificates) return tls.getCACertificates().join('\n')
  const roots = tls.rootCertificates.join('\n')
  try {
    return `${roots}\n${readFileSync(process.env.NODE_EXTRA_CA_CERTS ?? '', 'utf8')}`
  } catch {
    // It is unset, or Node has warned about it already.
    return roots
  }
}

class Session {
  bridge = theBridge()
  pending = 0
  isShutDown = false
  /** @type {Set<() => void>} */
  onShutdown = new Set()
  /** @type {(() => void)[]} */
  #onIdle = []
  /** @type {Set<() => void>} */
  #inFallback = new Set()

  /** @param {import('node:events').EventEmitter} emitter @param {import('../../index.js').ClientOptions} [options] */
  constructor(emitter, options) {
    const { bridge } = this
    const id = bridge.nextId()
    const variable = (/** @type {string} */ name) => process.env[name]
    this.native = checked(() => new native.Client(bridge.native, id, optionsJson(options), variable, rootCertificates))
    this.emitter = emitter
    this.fallback = options?.fallback ?? (options?.circuitBreaker || undefined)?.fallback
    this.quality = typeof options?.quality === 'function' ? options.quality : undefined
    this.keys = KeyFunctions.of(bridge.native, options)
    this.logger = options?.logger
    bridge.addClient(id, this)
  }

  /** @param {import('../bridge/native').Message} message @param {import('./labels').Labels} [labels] */
  receive(message, labels) {
    if (message.kind === 'key') return this.keys?.ask(message)
    if (message.kind !== 'event') return
    const { name, detail } = message.event
    if (name === 'log') return writeLog(this.logger, detail, labels)
    if (this.emitter.listenerCount(name) === 0) return
    if (name === 'alert') return emitSafely(this.emitter, name, { ...monitorOf(this.native).getReport(), ...detail })
    if (detail.error) detail.error = errorFrom(detail.error, labels)
    Object.assign(detail, labels)
    emitSafely(this.emitter, name, detail)
  }

  /** @param {unknown} cause */
  fail(cause) {
    warn('Delivering an event', cause)
  }

  /** Emits the events of a call that failed. @param {import('./errors').ApiError} error @param {number} latency */
  report(error, latency) {
    if (REJECTIONS.includes(error.code)) return emitSafely(this.emitter, 'reject', error)
    if (error.code === 'ETIMEDOUT') emitSafely(this.emitter, 'timeout', error)
    emitSafely(this.emitter, 'failure', error, latency)
  }

  /**
   * A call whose fallback is at work has left the engine, but a shutdown still waits for it, and then rejects it.
   * @template T
   * @param {T | Promise<T>} answer @param {import('./labels').Labels} [labels]
   * @returns {Promise<T>}
   */
  async awaitFallback(answer, labels) {
    let cutOff = () => {}
    const shutDown = new Promise((_, reject) => (cutOff = () => reject(cutOffError(labels))))
    this.pending++
    this.#inFallback.add(cutOff)
    try {
      return await Promise.race([answer, shutDown])
    } finally {
      this.#inFallback.delete(cutOff)
      this.callEnded()
    }
  }

  callEnded() {
    if (--this.pending === 0 && this.isShutDown) for (const resolve of this.#onIdle.splice(0)) resolve()
  }

  /** @param {number} timeout */
  async shutDown(timeout) {
    this.isShutDown = true
    for (const stop of this.onShutdown) stop()
    const timer = setTimeout(() => this.#rejectPending(), Math.min(timeout, LONGEST_TIMER))
    do {
      if (this.pending > 0) await new Promise((resolve) => this.#onIdle.push(() => resolve(undefined)))
      // The last callers hear of their results first, or their calls go on to the fallback.
      await setImmediate()
    } while (this.pending > 0)
    clearTimeout(timer)
    this.native.shutDown()
  }

  #rejectPending() {
    for (const call of this.bridge.receivers.values()) {
      if (call instanceof Call && call.session === this) call.shutDown()
    }
    for (const cutOff of this.#inFallback) cutOff()
  }
}

exports.Session = Session
