// Anthropic's Messages API: text, tool use, thinking and cache marks, with its own errors and limit headers.
'use strict'
const { STATUS_CODES } = require('node:http')
const { halves, listOf, messageText, namedEvent, settingsInBody, textOf } = require('./api.js')

/** @import { Account, Answer, Api, Block, EventWriter } from './api.js' */

const STOP_REASONS = { stop: 'end_turn', length: 'max_tokens', tool_calls: 'tool_use', content_filter: 'refusal' }
/** @type {Record<number, string>} */
const ERROR_TYPES = {
  401: 'authentication_error',
  403: 'permission_error',
  404: 'not_found_error',
  413: 'request_too_large',
  429: 'rate_limit_error',
  529: 'overloaded_error',
}

/** @param {string} kind */
const limitHeaders = (kind) => ({
  limit: `anthropic-ratelimit-${kind}-limit`,
  remaining: `anthropic-ratelimit-${kind}-remaining`,
  reset: `anthropic-ratelimit-${kind}-reset`,
})

/** @type {Api['error']} */
function error(status, fields) {
  const type = ERROR_TYPES[status] ?? (status >= 500 ? 'api_error' : 'invalid_request_error')
  return { type: 'error', error: { type, message: STATUS_CODES[status] ?? 'Overloaded', ...fields } }
}

/** @param {unknown} content A string is short for one text block. @returns {any[]} */
const blocksOf = (content) => (typeof content === 'string' ? [{ type: 'text', text: content }] : listOf(content))

/** @param {any} body @returns {Block[]} */
function blocks({ tools, system, messages: turns, cache_control: markAtEnd }) {
  const all = [tools, system, ...listOf(turns).map((turn) => turn?.content)].flatMap(blocksOf)
  return all.map((block, index) => {
    const { cache_control: mark, ...rest } = block ?? {}
    return { json: JSON.stringify(rest), text: textOf([block]), isMarked: Boolean(mark || (markAtEnd && index === all.length - 1)) }
  })
}

/**
 * In two parts: for the thinking itself, and for the conversation that came before it.
 * @param {Account} account @param {string} thinking @param {any} body
 */
function signatureOf({ signer }, thinking, body) {
  const conversation = blocks(body).map(({ json }) => json)
  return [signer.sign(thinking), signer.sign(conversation.join())]
}

/** @param {Answer} answer @param {string} thinking */
const sign = ({ account, request }, thinking) => signatureOf(account, thinking, request.body).join('')

/** @param {Answer} answer */
const inputUsage = ({ inputTokens, cachedTokens, cacheWriteTokens }) => ({
  input_tokens: inputTokens - cachedTokens - cacheWriteTokens,
  cache_creation_input_tokens: cacheWriteTokens,
  cache_read_input_tokens: cachedTokens,
})

/**
 * @param {Answer} answer
 * @param {object[]} content
 * @param {string | null} stopReason
 */
const message = (answer, content, stopReason) => ({
  id: `msg_${answer.serial}`,
  type: 'message',
  role: 'assistant',
  model: answer.model,
  content,
  stop_reason: stopReason,
  stop_sequence: null,
  usage: { ...inputUsage(answer), output_tokens: stopReason ? answer.outputTokens : 1 },
})

/**
 * @param {Answer} answer
 * @returns {EventWriter}
 */
function stream(answer) {
  let index = -1
  let hasText = false
  const stop = () => (index < 0 ? '' : namedEvent('content_block_stop', { index }))
  /** @param {object} block */
  const start = (block) => stop() + namedEvent('content_block_start', { index: ++index, content_block: block })
  /** @param {object} delta */
  const add = (delta) => namedEvent('content_block_delta', { index, delta })
  return {
    open: () => namedEvent('message_start', { message: message(answer, [], null) }) + namedEvent('ping'),
    thinking: (thinking) =>
      start({ type: 'thinking', thinking: '', signature: '' }) +
      (thinking && add({ type: 'thinking_delta', thinking })) +
      add({ type: 'signature_delta', signature: sign(answer, thinking) }),
    text(text) {
      const opening = hasText ? '' : start({ type: 'text', text: '' })
      hasText = true
      return opening + add({ type: 'text_delta', text })
    },
    toolCall: ({ id, name, arguments: input }) =>
      start({ type: 'tool_use', id, name, input: {} }) +
      halves(input)
        .map((part) => add({ type: 'input_json_delta', partial_json: part }))
        .join(''),
    close: () =>
      stop() +
      namedEvent('message_delta', {
        delta: { stop_reason: STOP_REASONS[answer.finishReason], stop_sequence: null },
        usage: { output_tokens: answer.outputTokens },
      }) +
      namedEvent('message_stop'),
    error: (fields) => namedEvent('error', error(529, fields)),
  }
}

/** @type {Api} */
const messages = {
  ...settingsInBody,
  name: 'messages',
  read(body) {
    if (!Array.isArray(body?.messages)) return undefined
    const turns = listOf(body.messages)
    const results = turns.flatMap((turn) => listOf(turn?.content)).filter((block) => block?.type === 'tool_result')
    return { texts: [textOf(body.system), ...turns.map(messageText)], toolResults: results.map(messageText) }
  },
  blocks,
  answer(answer) {
    const text = answer.text()
    const { thinking } = answer
    const content = [
      ...(thinking === undefined ? [] : [{ type: 'thinking', thinking, signature: sign(answer, thinking) }]),
      ...(text ? [{ type: 'text', text }] : []),
      ...answer.toolCalls.map(({ id, name, arguments: input }) => ({
        type: 'tool_use',
        id,
        name,
        input: JSON.parse(input),
      })),
    ]
    return JSON.stringify(message(answer, content, STOP_REASONS[answer.finishReason]))
  },
  stream,
  error,
  tooLong: (tokens, most) => ({ message: `prompt is too long: ${tokens} tokens > ${most} maximum` }),
  limitHeaders: {
    requests: limitHeaders('requests'),
    tokens: limitHeaders('tokens'),
    formatReset: (ms) => new Date(Date.now() + ms).toISOString(),
  },
  requestIdHeader: 'request-id',
}

module.exports = { blocksOf, messages, signatureOf }
