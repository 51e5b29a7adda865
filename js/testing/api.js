// What the mock needs to know about each API, so that limits and faults are written once for all of them.
'use strict'

/** @import { MockRequest, ReplyOptions } from './index.js' */

/**
 * @typedef {object} Api
 * @property {(body: any) => string[] | undefined} texts Each message's text; undefined if the request has none.
 * @property {(answer: Answer) => string} answer
 * @property {(answer: Answer) => EventWriter} [stream]
 * @property {(status: number, fields?: object) => object} error
 * @property {(tokens: number, most: number) => Record<string, unknown>} tooLong The error's fields.
 * @property {Record<'requests' | 'tokens', { limit: string, remaining: string, reset: string }>} limitHeaders
 * @property {(ms: number) => string} formatReset
 * @property {string} requestIdHeader
 */

/**
 * Each method returns server-sent events, as text.
 * @typedef {object} EventWriter
 * @property {() => string} open
 * @property {(text: string) => string} text
 * @property {(call: ToolCall, index: number) => string} toolCall
 * @property {() => string} close
 * @property {(fields?: object) => string} error
 */

/** @typedef {{ id: string, name: string, arguments: string }} ToolCall */

const ECHO_LENGTH = 200

/** @param {number} characters */
const toTokens = (characters) => Math.ceil(characters / 4)

/**
 * @param {any} content A string, or a list of parts.
 * @returns {string}
 */
function textOf(content) {
  if (typeof content === 'string') return content
  return Array.isArray(content) ? content.map((part) => textOf(part?.text ?? part?.content)).join('') : ''
}

/** @param {any} messages */
const textsOf = (messages) => (Array.isArray(messages) ? messages.map((each) => textOf(each?.content)) : undefined)

/**
 * @param {string} type
 * @param {object} [fields]
 */
const namedEvent = (type, fields) => `event: ${type}\ndata: ${JSON.stringify({ type, ...fields })}\n\n`

/**
 * Tool arguments go in two deltas, since clients have to join them.
 * @param {string} text
 */
const halves = (text) => [text.slice(0, text.length >> 1), text.slice(text.length >> 1)].filter(Boolean)

/** A successful reply, in no API's shape yet. */
class Answer {
  /**
   * @param {MockRequest} request
   * @param {ReplyOptions} reply
   * @param {number} inputTokens
   */
  constructor(request, reply, inputTokens) {
    this.request = request
    this.reply = reply
    /** @type {string} */
    this.model = request.body?.model ?? 'mock-model'
    this.created = Math.floor(Date.now() / 1000)
    this.inputTokens = reply.usage?.inputTokens ?? inputTokens
    this.outputLength = 0
    /** @type {ToolCall[]} */
    this.toolCalls = (reply.toolCalls ?? []).map(({ id, name, arguments: input = {} }, index) => ({
      id: id ?? `call_${request.number}_${index}`,
      name,
      arguments: typeof input === 'string' ? input : JSON.stringify(input),
    }))
    this.finishReason = reply.finishReason ?? (this.toolCalls.length ? 'tool_calls' : 'stop')
  }

  /** Of the text that has been read through `text` or `chunks`, and of the tool calls. */
  get outputTokens() {
    const length = this.toolCalls.reduce((sum, call) => sum + call.arguments.length, this.outputLength)
    return this.reply.usage?.outputTokens ?? toTokens(length)
  }

  text() {
    const text = this.reply.chunks ? [...this.reply.chunks].join('') : this.#content()
    this.outputLength = text.length
    return text
  }

  *chunks() {
    for (const chunk of this.reply.chunks ?? this.#content().match(/\s*\S+|\s+/g) ?? []) {
      this.outputLength += chunk.length
      yield chunk
    }
  }

  #content() {
    if (this.reply.content !== undefined) return this.reply.content
    return this.toolCalls.length ? '' : `echo: ${this.request.prompt.slice(0, ECHO_LENGTH).toWellFormed()}`
  }
}

exports.Answer = Answer
exports.halves = halves
exports.namedEvent = namedEvent
exports.textOf = textOf
exports.textsOf = textsOf
exports.toTokens = toTokens
