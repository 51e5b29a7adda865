// What the mock needs to know about each API, so that limits and faults are written once for all of them.
'use strict'

/** @import { ApiName, MockRequest, ReplyOptions } from './index.js' */

/**
 * @typedef {object} Api
 * @property {ApiName} name
 * @property {(body: any, account: Account) => Prompt | undefined} read Undefined if the request has no prompt.
 * @property {(body: any, account: Account) => Block[]} [blocks] The prompt as its cache sees it.
 * @property {(request: MockRequest) => string | undefined} modelOf
 * @property {(request: MockRequest) => boolean} isStream
 * @property {(answer: Answer) => string} answer
 * @property {(answer: Answer) => EventWriter} [stream]
 * @property {(status: number, fields?: object) => object} error
 * @property {(tokens: number, most: number) => Record<string, unknown>} tooLong The error's fields.
 * @property {(type: 'requests' | 'tokens') => Record<string, unknown>} [overLimit] The error's fields.
 * @property {LimitHeaders} [limitHeaders]
 * @property {string} [requestIdHeader]
 */

/**
 * @typedef {Record<'requests' | 'tokens', { limit: string, remaining: string, reset: string }>
 *   & { formatReset(ms: number): string }} LimitHeaders
 * @typedef {{ texts: string[], toolResults: string[] }} Prompt `texts` has one for each message.
 * @typedef {{ json: string, text: string, isMarked: boolean }} Block A prefix that ends in a marked block is cached.
 * @typedef {{ read: number, written: number, commit(): void }} CacheUsage In tokens.
 */

/**
 * What one mock knows and another does not.
 * @typedef {object} Account
 * @property {string} idSuffix
 * @property {import('./signer.js').Signer} signer
 * @property {import('./response-store.js').ResponseStore} responses
 */

/**
 * Each method returns server-sent events, as text.
 * @typedef {object} EventWriter
 * @property {() => string} open
 * @property {(text: string) => string} thinking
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

/** @param {unknown} value @returns {any[]} */
const listOf = (value) => (Array.isArray(value) ? value : [])

/** @param {any} message */
const messageText = (message) => textOf(message?.content)

/**
 * For a cache that needs no marks.
 * @param {unknown[]} parts @param {(part: any) => string} textOfPart
 * @returns {Block[]}
 */
const automaticBlocks = (parts, textOfPart) =>
  parts.map((part) => ({ json: JSON.stringify(part ?? null), text: textOfPart(part), isMarked: true }))

/** Where most APIs have the model and the wish for a stream. @type {Pick<Api, 'modelOf' | 'isStream'>} */
const settingsInBody = { modelOf: ({ body }) => body?.model, isStream: ({ body }) => Boolean(body?.stream) }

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
   * @param {{ request: MockRequest, api: Api, account: Account, tokens: number, cache?: CacheUsage }} exchange
   * @param {ReplyOptions} reply
   * @param {string} [thinking] Unless the reply has its own.
   */
  constructor({ request, api, account, tokens, cache }, reply, thinking) {
    this.request = request
    this.reply = reply
    this.account = account
    /** For its ids. */
    this.serial = request.number + account.idSuffix
    this.model = api.modelOf(request) ?? 'mock-model'
    this.created = Math.floor(Date.now() / 1000)
    this.inputTokens = reply.usage?.inputTokens ?? tokens
    this.cachedTokens = reply.usage?.cachedInputTokens ?? cache?.read ?? 0
    this.hasCache = Boolean(cache)
    this.cacheWriteTokens = reply.usage?.cacheWriteTokens ?? cache?.written ?? 0
    this.thinking = reply.thinking ?? thinking
    this.thinkingTokens = toTokens(this.thinking?.length ?? 0)
    this.outputLength = 0
    /** @type {ToolCall[]} */
    this.toolCalls = (reply.toolCalls ?? []).map(({ id, name, arguments: input = {} }, index) => ({
      id: id ?? `call_${this.serial}_${index}`,
      name,
      arguments: typeof input === 'string' ? input : JSON.stringify(input),
    }))
    this.finishReason = reply.finishReason ?? (this.toolCalls.length ? 'tool_calls' : 'stop')
  }

  /** Of the text that has been read through `text` or `chunks`, the tool calls and the thinking. */
  get outputTokens() {
    const length = this.toolCalls.reduce((sum, call) => sum + call.arguments.length, this.outputLength)
    return this.reply.usage?.outputTokens ?? toTokens(length) + this.thinkingTokens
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
exports.automaticBlocks = automaticBlocks
exports.halves = halves
exports.listOf = listOf
exports.messageText = messageText
exports.namedEvent = namedEvent
exports.settingsInBody = settingsInBody
exports.textOf = textOf
exports.toTokens = toTokens
