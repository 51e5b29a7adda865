'use strict'
// What the app's own clients are told. A provider's status and words are for the operator, and never pass.
const { ApiError } = require('./errors')

/** @import { IncomingMessage, ServerResponse } from 'node:http' */

const BUSY = { status: 503, message: 'The service is busy. Please try again shortly.' }
const BROKEN = { status: 502, message: 'The model could not answer.' }
const INVALID = { status: 400, message: 'The request was not accepted.' }
/** @type {Record<string, { status: number, message: string }>} */
const BY_CODE = {
  ERATELIMIT: BUSY,
  EOPENBREAKER: BUSY,
  EQUEUEFULL: BUSY,
  ESHUTDOWN: BUSY,
  EBUDGET: { status: 429, message: 'The usage limit has been reached. Please try again later.' },
  ETIMEDOUT: { status: 504, message: 'The model took too long to answer.' },
  EINVALID: INVALID,
  EBADREQUEST: INVALID,
  ECONTEXT: { status: 400, message: 'The conversation is too long.' },
  EFILTERED: { status: 400, message: 'The request was refused by a content filter.' },
}

/** @param {unknown} error @returns {{ status: number, body: string }} */
function publicError(error) {
  const { code = 'ESTREAM', statusCode = 0 } = error instanceof ApiError ? error : {}
  // A 404 is a wrong model or URL in the app's own settings.
  const { status, message } = (statusCode !== 404 && BY_CODE[code]) || BROKEN
  return { status, body: JSON.stringify({ error: { message, code } }) }
}

function errorHandler() {
  /**
   * @param {unknown} error @param {IncomingMessage} _req @param {ServerResponse} res
   * @param {(error: unknown) => void} next
   */
  return (error, _req, res, next) => {
    if (!(error instanceof ApiError) || res.headersSent) return next(error)
    const { status, body } = publicError(error)
    const { retryAfter = 0 } = /** @type {{ retryAfter?: number }} */ (error)
    if (status === BUSY.status || (status === 429 && retryAfter > 0)) res.setHeader('retry-after', Math.max(1, Math.ceil(retryAfter / 1000)))
    res.writeHead(status, { 'content-type': 'application/json; charset=utf-8' }).end(body)
  }
}

exports.errorHandler = errorHandler
exports.publicError = publicError
