// Rate limits as providers enforce them, so that a client can be tested against 429s that depend on its own pace.
'use strict'

/** @import { Limits } from './index.js' */

const MINUTE = 60_000

/** Refills continuously. */
class Bucket {
  /**
   * @param {number} now
   * @param {number} perMinute
   * @param {number} capacity
   * @param {number} [level]
   */
  constructor(now, perMinute, capacity, level = capacity) {
    this.at = now
    this.perMinute = perMinute
    this.capacity = capacity
    this.level = Math.min(level, capacity)
  }

  /** @param {number} now */
  advance(now) {
    this.level = Math.min(this.capacity, this.level + (now - this.at) * (this.perMinute / MINUTE))
    this.at = now
    return this
  }

  /** @param {number} amount */
  waitFor(amount) {
    return Math.max(0, amount - this.level) * (MINUTE / this.perMinute)
  }
}

/** Refills all at once, at the end of each window. */
class FixedWindow {
  /**
   * @param {number} now
   * @param {NonNullable<Limits['window']>} size
   */
  constructor(now, size) {
    this.at = now
    this.size = size
    this.endsAt = now + size.ms
    this.level = size.requests
  }

  /** @param {number} now */
  advance(now) {
    this.at = now
    if (now < this.endsAt) return
    this.endsAt = now + this.size.ms - ((now - this.endsAt) % this.size.ms)
    this.level = this.size.requests
  }

  /** @param {number} amount */
  waitFor(amount) {
    return amount > this.level ? this.endsAt - this.at : 0
  }
}

class Limiter {
  /**
   * @param {Limits} limits
   * @param {number} now
   * @param {Limiter} [previous] What was spent under it stays spent.
   */
  constructor(limits, now, previous) {
    const { rpm, burst, tpm, tokensLeft, window } = limits
    this.limits = limits
    /** @type {Bucket | undefined} */
    this.requests = rpm ? new Bucket(now, rpm, rpm, previous?.requests?.advance(now).level) : undefined
    /** @type {Bucket | undefined} */
    this.burst = rpm && burst ? new Bucket(now, rpm, burst, previous?.burst?.advance(now).level) : undefined
    /** @type {Bucket | undefined} */
    this.tokens = tpm ? new Bucket(now, tpm, tpm, tokensLeft ?? previous?.tokens?.advance(now).level) : undefined
    this.meters = [this.requests, this.burst, this.tokens, window && new FixedWindow(now, window)].filter((m) => !!m)
  }

  /**
   * Charges a request, unless it has to be refused.
   * @param {number} now
   * @param {number} tokens
   * @param {number} serving Requests that were admitted and have not ended.
   * @returns {{ wait: number, type: 'requests' | 'tokens' } | undefined} The refusal.
   */
  admit(now, tokens, serving) {
    let wait = 0
    for (const meter of this.meters) {
      meter.advance(now)
      wait = Math.max(wait, meter.waitFor(meter === this.tokens ? tokens : 1))
    }
    if (wait > 0) return { wait, type: this.tokens?.waitFor(tokens) === wait ? 'tokens' : 'requests' }
    if (serving >= (this.limits.maxConcurrent ?? Infinity)) return { wait, type: 'requests' }
    for (const meter of this.meters) meter.level -= meter === this.tokens ? tokens : 1
  }

  /** @param {import('./api.js').Api} api */
  headers({ limitHeaders }) {
    /** @type {import('node:http').OutgoingHttpHeaders} */
    const headers = {}
    if (this.limits.headers === false || !limitHeaders) return headers
    for (const kind of /** @type {const} */ (['requests', 'tokens'])) {
      const bucket = this[kind]
      if (!bucket) continue
      const names = limitHeaders[kind]
      headers[names.limit] = bucket.perMinute
      headers[names.remaining] = Math.floor(bucket.level)
      headers[names.reset] = limitHeaders.formatReset(bucket.waitFor(bucket.capacity))
    }
    return headers
  }
}

exports.Limiter = Limiter
