// Anthropic's Messages API: text and tool use, with its own errors and limit headers.
'use strict'
const { STATUS_CODES } = require('node:http')
const { halves, namedEvent, textOf, textsOf } = require('./api.js')

/** @import { Answer, Api, EventWriter } from './api.js' */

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

/**
 * @param {Answer} answer
 * @param {object[]} content
 * @param {string | null} stopReason
 */
const message = (answer, content, stopReason) => ({
  id: `msg_${answer.request.number}`,
  type: 'message',
  role: 'assistant',
  model: answer.model,
  content,
  stop_reason: stopReason,
  stop_sequence: null,
  usage: { input_tokens: answer.inputTokens, output_tokens: stopReason ? answer.outputTokens : 1 },
})

/**
 * @param {Answer} answer
 * @returns {EventWriter}
 */
function stream(answer) {
  let index = -1
  const stop = () => (index < 0 ? '' : namedEvent('content_block_stop', { index }))
  /** @param {object} block */
  const start = (block) => stop() + namedEvent('content_block_start', { index: ++index, content_block: block })
  /** @param {object} delta */
  const add = (delta) => namedEvent('content_block_delta', { index, delta })
  return {
    open: () => namedEvent('message_start', { message: message(answer, [], null) }) + namedEvent('ping'),
    text: (text) => (index < 0 ? start({ type: 'text', text: '' }) : '') + add({ type: 'text_delta', text }),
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
  texts(body) {
    const texts = textsOf(body?.messages)
    return texts && [textOf(body.system), ...texts]
  },
  answer(answer) {
    const text = answer.text()
    const content = [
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
  limitHeaders: { requests: limitHeaders('requests'), tokens: limitHeaders('tokens') },
  formatReset: (ms) => new Date(Date.now() + ms).toISOString(),
  requestIdHeader: 'request-id',
}

module.exports = { messages }
