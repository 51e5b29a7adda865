'use strict'
// A failed call in the form that each SDK turns into its own error, and does not retry.
const native = require('../bridge/binding')
const { ApiError } = require('../client/errors')

/**
 * @typedef {object} Errors
 * @property {(error: ApiError, url: string) => Response | Error} answer What `fetch` is to return, or to throw.
 * @property {(error: unknown, url: string) => string} interrupt A stream's last event. Or throws, to cut the body.
 * @property {boolean} isThrowRetried Whether the SDK may send again what `fetch` threw for.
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
  EBUDGET: 429,
  EOPENBREAKER: 503,
  EQUEUEFULL: 503,
  ESHUTDOWN: 503,
}

/** @param {Failed} error */
function statusOf({ code, status = 0 }) {
  if (code === 'ENETWORK' || code === 'ETIMEDOUT') return undefined
  return status >= 400 && status < 600 ? status : (STATUS[code] ?? 502)
}

/** @param {Failed} error */
const reportOf = (error) => JSON.stringify({ status: statusOf(error), code: error.code, message: error.message, error: error.error })

/** @param {Failed} error @returns {Record<string, string>} */
function headersOf({ code, requestId, retryAfter }) {
  return {
    'content-type': 'application/json',
    'x-should-retry': 'false',
    'x-breakwater-code': code,
    ...(requestId !== undefined && { 'x-request-id': requestId, 'request-id': requestId }),
    ...(retryAfter !== undefined && { 'retry-after': String(Math.ceil(retryAfter / 1000)) }),
  }
}

/** For the providers' own SDKs, and LangChain on top of them. @type {Errors} */
const httpErrors = {
  isThrowRetried: true,
  answer(error, url) {
    const status = statusOf(error)
    if (status) return new Response(native.sdkErrorBody(url, reportOf(error)), { status, headers: headersOf(error) })
    // The SDKs know a timeout by these words.
    return error.code === 'ETIMEDOUT' ? new Error('The call timed out', { cause: error }) : error
  },
  interrupt(error, url) {
    if (error instanceof ApiError) return native.sdkErrorEvent(url, reportOf(error))
    throw error
  },
}

/**
 * The AI SDK retries an error response whatever its headers say, and a throw whose `cause` has a code such as
 * ETIMEDOUT. So this has the fields and markers of its APICallError, and no cause.
 * @param {Failed} error @param {string} url
 */
function apiCallError(error, url) {
  const responseBody = native.sdkErrorBody(url, reportOf(error))
  return Object.assign(new Error(error.message), {
    name: 'AI_APICallError',
    url,
    statusCode: statusOf(error),
    responseHeaders: headersOf(error),
    responseBody,
    isRetryable: false,
    data: JSON.parse(responseBody),
    [Symbol.for('vercel.ai.error')]: true,
    [Symbol.for('vercel.ai.error.AI_APICallError')]: true,
  })
}

/** @type {Errors} */
const aiErrors = {
  isThrowRetried: false,
  answer: apiCallError,
  // After an error event the SDK's `textStream` just ends, so the body breaks off instead.
  interrupt(error, url) {
    throw error instanceof ApiError ? apiCallError(error, url) : error
  },
}

exports.aiErrors = aiErrors
exports.httpErrors = httpErrors
