'use strict'
// One `fetch` of an SDK as a call. Bodies cross as text or bytes: only the SDK parses them on this thread.
const native = require('../bridge/binding')
const { callOptionsJson } = require('../bridge/serialize')
const { apiError, errorFrom, hide } = require('../client/errors')
const { emitSafely } = require('../client/listeners')
const { Form, admit, refuseInvalid, standInFor } = require('../client/perform')
const { sourceOf } = require('../client/stream')
const { bodyOf, relayedEvents } = require('../client/stream-events')
const { beginSdkTrace } = require('../client/trace')
const { SdkCall } = require('./call')

/**
 * @import { Session } from '../client/session'
 * @import { Channel } from '../client/stream'
 * @import { CallOptions, Meta } from '../../index.js'
 * @typedef {{ url: string, method: string, headers: Headers, body: string | Buffer, signal?: AbortSignal }} SdkRequest
 */

/** OpenAI's limit for a file, and room for the form around it. */
const MOST_UPLOAD_MIB = 513
const STATUSES_WITHOUT_BODY = [204, 205]

/**
 * @param {Session} session @param {import('./errors').Errors} errors @param {CallOptions | undefined} options
 * @param {string | URL | Request} input @param {RequestInit} [init]
 * @returns {Promise<Response>}
 */
async function fetchThrough(session, errors, options, input, init) {
  const request = textRequest(input, init) ?? (await bytesRequest(input, init))
  const call = new SdkCall(session, options, request.signal)
  try {
    start(call, request, options)
    return await responseOf(call, request, errors)
  } finally {
    if (!call.channel) call.unlink()
  }
}

/** @param {SdkCall} call @param {SdkRequest} request @param {CallOptions} [options] */
function start(call, { url, method, headers, body }, options) {
  admit(call)
  let json
  try {
    json = callOptionsJson(options)
  } catch (error) {
    throw refuseInvalid(call, error)
  }
  let lines = ''
  for (const [name, value] of headers) lines += `${name}\n${value}\n`
  beginSdkTrace(call, url, body)
  call.session.native.forward(call.id, method, url, lines, body, json)
}

/** @param {SdkCall} call @param {SdkRequest} request @param {import('./errors').Errors} errors */
async function responseOf(call, { url, body }, errors) {
  const { session, labels } = call
  const outcome = /** @type {Extract<import('../client/call').Outcome, { meta: Meta }>} */ (await call.outcome())
  const meta = outcome.meta
  if (labels) Object.assign(meta, labels)

  if (outcome.kind === 'streamOpened') {
    const channel = /** @type {Channel} */ (call.channel)
    if (outcome.head) return verbatim(channel, outcome.head)
    return relayedEvents(sourceOf(channel), (error) => errors.interrupt(error, url), headersOf(meta))
  }
  if (outcome.kind === 'answer') {
    if (session.emitter.listenerCount('success') > 0) {
      emitSafely(session.emitter, 'success', hide(JSON.parse(call.attachment), 'meta', meta), meta.latency)
    }
    if (outcome.isStream) return wholeResponse(native.sdkStandIn(url, String(body), call.attachment), meta)
    return wholeResponse({ text: call.attachment, isStream: false }, meta)
  }
  const request = meta.source === 'fallback' ? JSON.parse(native.sdkFallbackRequest(url, String(body))) : undefined
  const standIn = await standInFor(call, Form.chat, request, errorFrom(outcome.failure, labels), outcome)
  return wholeResponse(native.sdkStandIn(url, String(body), JSON.stringify(standIn)), meta)
}

/** @param {{ text: string, isStream: boolean }} reply @param {Meta} meta */
function wholeResponse({ text, isStream }, meta) {
  const type = isStream ? 'text/event-stream' : 'application/json'
  return new Response(text, { headers: { 'content-type': type, ...headersOf(meta) } })
}

/**
 * Nearly every request: a Request object would cost more than the rest of the call.
 * @param {string | URL | Request} input @param {RequestInit} [init]
 * @returns {SdkRequest | undefined}
 */
function textRequest(input, { method = 'GET', headers, body, signal } = {}) {
  if (typeof input !== 'string' || typeof (body ??= '') !== 'string') return undefined
  headers = headers instanceof Headers ? headers : new Headers(headers)
  return { url: input, method, headers, body, signal: signal ?? undefined }
}

/**
 * A form, a file or a stream is read whole, so that it can be sent again.
 * @param {string | URL | Request} input @param {RequestInit} [init]
 * @returns {Promise<SdkRequest>}
 */
async function bytesRequest(input, init) {
  const { url, method, headers, body } = new Request(input, { ...init, signal: null, duplex: 'half' })
  const signal = init?.signal ?? (input instanceof Request ? input.signal : undefined)
  /** @type {Uint8Array[]} */
  const parts = []
  let size = 0
  /** @param {Uint8Array} part */
  function write(part) {
    parts.push(part)
    if ((size += part.length) <= MOST_UPLOAD_MIB * 2 ** 20) return
    throw apiError('EINVALID', `The upload is larger than the limit of ${MOST_UPLOAD_MIB} MiB`)
  }
  await body?.pipeTo(new WritableStream({ write }), { signal })
  return { url, method, headers, body: Buffer.concat(parts), signal }
}

/** @param {Meta} meta */
function headersOf({ source, provider, requestId }) {
  /** @type {Record<string, string>} */
  const headers = { 'x-breakwater-source': source }
  if (provider !== undefined) headers['x-breakwater-provider'] = encodeURI(provider)
  if (requestId !== undefined) headers['x-request-id'] = headers['request-id'] = requestId
  return headers
}

/** @param {Channel} channel @param {import('../bridge/native').Head} head */
function verbatim(channel, head) {
  if (STATUSES_WITHOUT_BODY.includes(head.status)) return new Response(null, head)
  const source = sourceOf(channel)
  const next = () => source.read().then((data) => ({ pieces: data ? [data] : [], isLast: !data }))
  return new Response(bodyOf(source, next), head)
}

exports.fetchThrough = fetchThrough
