'use strict'
// A failed call in the form that each SDK turns into its own error, and does not retry.
const { ApiError } = require('../client/errors')

/**
 * @typedef {object} Errors
 * @property {(error: ApiError, url: string) => Response} answer Or throws, as a failed `fetch` does.
 * @property {(error: unknown, url: string) => string} interrupt A stream's last event. Or throws, to cut the body.
 * @property {(init?: RequestInit) => void} [refuseRetry]
 *
 * @typedef {ApiError & Partial<import('../../index.js').ApiError>} Failed
 */

/** For a failure that has no error status from a provider. @type {Record<string, number>} */
const STATUS = {
  EINVALID: 400,
  EBADREQUEST: 400,
  ECONTEXT: 400,
  EFILTERED: 400,
  EAUTH: 401,
  EQUOTA: 402,
  ERATELIMIT: 429,
  EOPENBREAKER: 503,
  EQUEUEFULL: 503,
  ESHUTDOWN: 503,
}

/** @param {Failed} error */
function statusOf({ code, status = 0 }) {
  if (code === 'ENETWORK' || code === 'ETIMEDOUT') return undefined
  return status >= 400 && status < 600 ? status : (STATUS[code] ?? 502)
}

/** The provider's own fields stay, as callers branch on them. @param {Failed} error */
function bodyOf({ code, message, error }) {
  const own = /** @type {{ code?: unknown }} */ (typeof error === 'object' && error !== null ? error : {})
  return { error: { ...own, message, code: own.code ?? code } }
}

/** @param {Failed} error @returns {Record<string, string>} */
function headersOf({ code, requestId, retryAfter }) {
  return {
    'content-type': 'application/json',
    'x-should-retry': 'false',
    'x-breakwater-code': code,
    ...(requestId !== undefined && { 'x-request-id': requestId }),
    ...(retryAfter !== undefined && { 'retry-after': String(Math.ceil(retryAfter / 1000)) }),
  }
}

/** For `openai`, and LangChain on top of it. @returns {Errors} */
function openaiErrors() {
  /** @type {Error | undefined} */
  let thrown
  return {
    answer(error) {
      const status = statusOf(error)
      if (status) return new Response(JSON.stringify(bodyOf(error)), { status, headers: headersOf(error) })
      // The SDK knows a timeout by these words.
      throw (thrown = error.code === 'ETIMEDOUT' ? new Error('The call timed out', { cause: error }) : error)
    },
    interrupt(error) {
      if (error instanceof ApiError) return JSON.stringify({ type: 'error', ...bodyOf(error) })
      throw error
    },
    // No header stops the SDK from retrying a throw, should the user have set `maxRetries` again.
    refuseRetry(init) {
      if (thrown && Number(new Headers(init?.headers).get('x-stainless-retry-count')) > 0) throw thrown
    },
  }
}

/**
 * The AI SDK retries an error response whatever its headers say, and a throw whose `cause` has a code such as
 * ETIMEDOUT. So this has the fields and markers of its APICallError, and no cause.
 * @param {Failed} error @param {string} url
 */
function apiCallError(error, url) {
  const data = bodyOf(error)
  return Object.assign(new Error(error.message), {
    name: 'AI_APICallError',
    url,
    statusCode: statusOf(error),
    responseHeaders: headersOf(error),
    responseBody: JSON.stringify(data),
    isRetryable: false,
    data,
    [Symbol.for('vercel.ai.error')]: true,
    [Symbol.for('vercel.ai.error.AI_APICallError')]: true,
  })
}

/**
 * After an error event the SDK's `textStream` just ends, so the body breaks off instead.
 * @type {(error: unknown, url: string) => never}
 */
const throwForAi = (error, url) => {
  throw error instanceof ApiError ? apiCallError(error, url) : error
}

/** @type {Errors} */
exports.aiErrors = { answer: throwForAi, interrupt: throwForAi }
exports.openaiErrors = openaiErrors
