'use strict'
// OpenAI's and Anthropic's SDKs retry a `fetch` that throws, should the user have set `maxRetries` again, and no header
// can stop them. The client has done the retrying, so a retry gets the error that its own request ended in.
const { createHash } = require('node:crypto')

const RETRY_COUNT = 'x-stainless-retry-count'
/** Those SDKs wait 8 s at most. */
const KEPT_MS = 15_000
const MOST_KEPT = 10_000

/** @typedef {{ url: string, init?: RequestInit, options?: import('../../index.js').CallOptions }} Request */

/** A retry carries no id, so it is known by all that it sends. @param {Request} request */
function fingerprint({ url, init, options }) {
  const body = init?.body ?? ''
  // A form has a new boundary each time, and its retry is a new call.
  if (typeof body !== 'string') return undefined
  const headers = [...new Headers(init?.headers)].filter(([name]) => name !== RETRY_COUNT)
  return createHash('sha256').update(JSON.stringify([url, init?.method, headers, options])).update(body).digest('base64')
}

class RetryGuard {
  /** The oldest first. @type {Map<string, { error: unknown, at: number }>} */
  #thrown = new Map()

  /** @param {Request} request @param {unknown} error */
  remember(request, error) {
    const key = fingerprint(request)
    if (key === undefined) return
    this.#thrown.delete(key)
    this.#thrown.set(key, { error, at: performance.now() })
    this.#forgetOld()
  }

  /** Throws if the request is a retry of one that threw. @param {Request} request */
  check(request) {
    if (this.#thrown.size === 0) return
    this.#forgetOld()
    if (!(Number(new Headers(request.init?.headers).get(RETRY_COUNT)) > 0)) return
    const last = this.#thrown.get(fingerprint(request) ?? '')
    if (!last) return
    this.remember(request, last.error)
    throw last.error
  }

  #forgetOld() {
    const oldest = performance.now() - KEPT_MS
    for (const [key, { at }] of this.#thrown) {
      if (at > oldest && this.#thrown.size <= MOST_KEPT) return
      this.#thrown.delete(key)
    }
  }
}

exports.RetryGuard = RetryGuard
