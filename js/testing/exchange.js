// Writes one reply to its socket, broken in whichever way the test asked for.
'use strict'
const { TLSSocket } = require('node:tls')
const { gzipSync } = require('node:zlib')
const { Answer } = require('./api.js')

/** @import { OutgoingHttpHeaders, ServerResponse } from 'node:http' */
/** @import { Account, Api, CacheUsage, EventWriter } from './api.js' */
/** @import { MockRequest, ReplyOptions } from './index.js' */

/** @typedef {{ status: number, delay: number, chunkDelay: number, thinking?: string }} Plan */

/**
 * @param {Answer} answer
 * @param {EventWriter} events
 */
function* contentEvents(answer, events) {
  if (answer.thinking !== undefined) yield events.thinking(answer.thinking)
  for (const chunk of answer.chunks()) yield events.text(chunk)
  for (const [index, call] of answer.toolCalls.entries()) yield events.toolCall(call, index)
}

class Exchange {
  /** @type {OutgoingHttpHeaders} */
  headers = {}
  /** Whether it counts towards `maxConcurrent`. */
  admitted = false
  /** @type {CacheUsage | undefined} */
  cache
  #dropped = false
  /** @type {NodeJS.Timeout | undefined} */
  #timer

  /**
   * @param {MockRequest} request
   * @param {ServerResponse} res
   * @param {Api} api
   * @param {Account} account
   * @param {number} tokens In the prompt.
   */
  constructor(request, res, api, account, tokens) {
    this.request = request
    this.res = res
    this.api = api
    this.account = account
    this.tokens = tokens
  }

  /** Call when the reply has ended or its connection has closed. */
  closed() {
    clearTimeout(this.#timer)
    this.request.aborted = !this.res.writableEnded && !this.#dropped
  }

  /**
   * @param {ReplyOptions} reply
   * @param {Plan} plan
   */
  send(reply, plan) {
    if (reply.fault === 'hang' || this.res.destroyed) return
    if (plan.delay > 0) this.#timer = setTimeout(() => this.#write(reply, plan), plan.delay)
    else this.#write(reply, plan)
  }

  /**
   * @param {ReplyOptions} reply
   * @param {Plan} plan
   */
  #write(reply, plan) {
    if (reply.fault === 'reset') return this.#reset()
    const { api, request } = this
    const { status } = plan
    const answer = new Answer(this, reply, plan.thinking)
    if (reply.raw) return this.#stream(reply, plan, reply.raw)
    if (reply.body !== undefined) return this.#whole(reply, status, reply.body)
    if (status >= 300) return this.#whole(reply, status, api.error(status, reply.error))
    this.cache?.commit()
    if (api.stream && api.isStream(request)) {
      const events = api.stream(answer)
      return this.#stream(reply, plan, contentEvents(answer, events), events)
    }
    this.#whole(reply, status, reply.fault === 'error' ? api.error(500, reply.error) : api.answer(answer))
  }

  /**
   * @param {ReplyOptions} reply
   * @param {number} status
   * @param {string} type
   */
  #writeHead(reply, status, type) {
    const { headers, request } = this
    headers['content-type'] = type
    if (this.api.requestIdHeader) headers[this.api.requestIdHeader] = `req_${request.number}`
    if (reply.redirect) headers.location = reply.redirect
    for (const name in reply.headers) headers[name.toLowerCase()] = reply.headers[name]
    request.status = status
    this.res.writeHead(status, headers)
  }

  /**
   * @param {ReplyOptions} reply
   * @param {number} status
   * @param {NonNullable<ReplyOptions['body']>} content
   */
  #whole(reply, status, content) {
    const { fault } = reply
    let body = typeof content === 'string' || content instanceof Uint8Array ? content : JSON.stringify(content)
    if (reply.gzip) {
      body = gzipSync(body)
      this.headers['content-encoding'] = 'gzip'
    }
    if (fault !== 'end') this.headers['content-length'] = Buffer.byteLength(body)
    this.#writeHead(reply, status, 'application/json')
    const half = () => body.slice(0, body.length >> 1)
    if (fault === 'stall') this.res.flushHeaders()
    else if (fault === 'cut') this.#cutAfter(half())
    else this.res.end(fault === 'end' ? half() : body)
  }

  /**
   * @param {ReplyOptions} reply
   * @param {Plan} plan
   * @param {Iterable<string | Uint8Array>} pieces
   * @param {EventWriter} [events]
   */
  async #stream(reply, { status, chunkDelay }, pieces, events) {
    const { res } = this
    const { fault, after = 1, keepAlive } = reply
    this.#writeHead(reply, status, 'text/event-stream')
    res.write(events?.open() ?? '')
    let left = fault ? after : Infinity
    for (const piece of pieces) {
      if (left-- === 0) break
      // If the client leaves, neither wait ends, and the rest of the stream is collected unsent.
      if (!res.write(piece)) await new Promise((resolve) => res.once('drain', resolve))
      if (chunkDelay > 0) await new Promise((resolve) => (this.#timer = setTimeout(resolve, chunkDelay)))
    }
    if (fault === 'cut') this.#cutAfter('')
    else if (fault === 'error') res.end(events?.error(reply.error))
    else if (fault !== 'stall') res.end(fault ? '' : events?.close())
    else if (keepAlive) this.#timer = setInterval(() => res.write(': keep-alive\n\n'), keepAlive)
  }

  /** @param {string | Uint8Array} last */
  #cutAfter(last) {
    this.#dropped = true
    // In the callback, so that what was written arrives.
    this.res.write(last, () => this.res.destroy())
  }

  #reset() {
    this.#dropped = true
    const { socket } = this.res.req
    // Node can send a TCP reset on a plain socket only.
    if (socket instanceof TLSSocket) socket.destroy()
    else socket.resetAndDestroy()
  }
}

exports.Exchange = Exchange
