'use strict'
const { EventEmitter } = require('node:events')
const { Batch } = require('./batch')
const { Call } = require('./call')
const { checked } = require('./errors')
const { monitorOf } = require('../tools/monitor')
const { Form, perform } = require('./perform')
const { optionsFor } = require('../sdk')
const { inScope, withOptions } = require('./scope')
const { optionsJson } = require('../bridge/serialize')
const { Session } = require('./session')

/** @import { BatchOptions, CallOptions, ClientOptions, ProviderStatus, Status } from '../../index.js' */

class ProtectedClient extends EventEmitter {
  #session
  /** @type {import('../tools/monitor').RateLimitMonitor | undefined} */
  #monitor

  /** @param {ClientOptions} [options] */
  constructor(options) {
    super()
    if (typeof options === 'string') throw new TypeError('Give options, not a key: new ProtectedClient({ baseURL, apiKey })')
    this.#session = new Session(this, options)
  }

  /** @param {any} request @param {any} [second] @param {CallOptions} [third] */
  chatCompletion(request, second, third) {
    const session = this.#session
    if (!Array.isArray(request)) return perform(session, Form.chat, request, inScope(session, second))
    return perform(session, Form.text, { model: second ?? undefined, messages: request }, inScope(session, third))
  }

  /** @param {import('../chat.js').EmbeddingRequest} request @param {CallOptions} [options] */
  embeddings(request, options) {
    return perform(this.#session, Form.embeddings, request, inScope(this.#session, options))
  }

  /** @param {unknown} items @param {BatchOptions<any>} [options] */
  batch(items, options) {
    return new Batch(this.#session, items, inScope(this.#session, options)).results()
  }

  /** @param {keyof import('../../index.js').SdkOptions} sdk @param {CallOptions} [options] */
  optionsFor(sdk, options) {
    return optionsFor(this.#session, sdk, options)
  }

  /** @template T @param {CallOptions} options @param {() => T} run */
  withOptions(options, run) {
    return withOptions(this.#session, options, run)
  }

  get monitor() {
    return (this.#monitor ??= monitorOf(this.#session.native))
  }

  /** @returns {Status} */
  getStatus() {
    const status = JSON.parse(this.#session.native.status())
    return { ...status, ready: status.ready && !this.#session.isShutDown }
  }

  async checkHealth() {
    const call = new Call(this.#session)
    this.#session.native.checkHealth(call.id)
    await call.outcome()
    return this.getStatus().providers
  }

  /** @returns {ProviderStatus | undefined} */
  getBestProvider() {
    return JSON.parse(this.#session.native.bestProvider()) ?? undefined
  }

  /** @param {string} [provider] */
  openCircuit(provider) {
    this.#setCircuit(provider, true)
  }

  /** @param {string} [provider] */
  closeCircuit(provider) {
    this.#setCircuit(provider, false)
  }

  /** @param {string} [provider] */
  resetLimits(provider) {
    checked(() => this.#session.native.resetLimits(provider))
  }

  /** @param {{ tenant?: string, provider?: string }} [of] */
  async getSpend(of) {
    const call = new Call(this.#session)
    checked(() => this.#session.native.spend(call.id, optionsJson(of)))
    return /** @type {import('../bridge/native').Spend} */ (await call.outcome()).spend
  }

  dashboard() {
    // Required here, so that an app without a dashboard never reads the page's files.
    return require('../dashboard').dashboardOf(this.#session)
  }

  /** @param {{ timeout?: number }} [options] */
  async shutdown(options) {
    if (typeof options === 'number') throw new TypeError('Give options, not a number: shutdown({ timeout })')
    const { timeout = 30_000 } = options ?? {}
    if (typeof timeout !== 'number' || !(timeout >= 0)) throw new TypeError('timeout must be milliseconds, 0 or more')
    await this.#session.shutDown(timeout)
  }

  /** @param {string | undefined} provider @param {boolean} open */
  #setCircuit(provider, open) {
    checked(() => this.#session.native.setCircuit(provider, open))
    this.#session.bridge.drain()
  }
}

exports.ProtectedClient = ProtectedClient
