// OpenAI's Responses API, which the AI SDK calls by default: text and function calls, with no stored state.
'use strict'
const { halves, namedEvent, textsOf } = require('./api.js')
const { openai } = require('./openai.js')

/** @import { Answer, Api, EventWriter, ToolCall } from './api.js' */

/** @type {Record<string, string>} */
const INCOMPLETE = { length: 'max_output_tokens', content_filter: 'content_filter' }

/** @param {string} text */
const textPart = (text) => ({ type: 'output_text', text, annotations: [], logprobs: [] })

/**
 * @param {Answer} answer
 * @param {string} text
 */
const messageItem = ({ request }, text) => ({
  id: `msg_${request.number}`,
  type: 'message',
  role: 'assistant',
  status: 'completed',
  content: [textPart(text)],
})

/** @param {ToolCall} call */
const callItem = ({ id, ...call }) => ({
  id: `fc_${id}`,
  type: 'function_call',
  status: 'completed',
  call_id: id,
  ...call,
})

/**
 * @param {Answer} answer
 * @param {string} text
 */
function response(answer, text) {
  const { inputTokens, outputTokens } = answer
  const reason = INCOMPLETE[answer.finishReason]
  return {
    id: `resp_${answer.request.number}`,
    object: 'response',
    created_at: answer.created,
    model: answer.model,
    status: reason ? 'incomplete' : 'completed',
    error: null,
    incomplete_details: reason ? { reason } : null,
    output: [...(text ? [messageItem(answer, text)] : []), ...answer.toolCalls.map(callItem)],
    usage: {
      input_tokens: inputTokens,
      input_tokens_details: { cached_tokens: 0 },
      output_tokens: outputTokens,
      output_tokens_details: { reasoning_tokens: 0 },
      total_tokens: inputTokens + outputTokens,
    },
  }
}

/**
 * @param {Answer} answer
 * @returns {EventWriter}
 */
function stream(answer) {
  let sequence = 0
  let text = ''
  /** @type {typeof namedEvent} */
  const event = (type, fields) => namedEvent(type, { sequence_number: sequence++, ...fields })
  const message = messageItem(answer, '')
  const place = { item_id: message.id, output_index: 0, content_index: 0 }

  const openText = () =>
    event('response.output_item.added', { output_index: 0, item: { ...message, status: 'in_progress', content: [] } }) +
    event('response.content_part.added', { ...place, part: textPart('') })
  const closeText = () =>
    event('response.output_text.done', { ...place, text, logprobs: [] }) +
    event('response.content_part.done', { ...place, part: textPart(text) }) +
    event('response.output_item.done', { output_index: 0, item: messageItem(answer, text) })

  return {
    open() {
      const begun = {
        ...response(answer, ''),
        status: 'in_progress',
        incomplete_details: null,
        output: [],
        usage: null,
      }
      return event('response.created', { response: begun })
    },
    text(delta) {
      const opening = !text && delta ? openText() : ''
      text += delta
      return text && opening + event('response.output_text.delta', { ...place, delta, logprobs: [] })
    },
    toolCall(call, index) {
      const item = callItem(call)
      const at = { output_index: index + (text ? 1 : 0) }
      /** @param {string} delta */
      const part = (delta) => event('response.function_call_arguments.delta', { ...at, item_id: item.id, delta })
      return (
        (text && index === 0 ? closeText() : '') +
        event('response.output_item.added', { ...at, item: { ...item, status: 'in_progress', arguments: '' } }) +
        halves(call.arguments).map(part).join('') +
        event('response.function_call_arguments.done', { ...at, item_id: item.id, arguments: call.arguments }) +
        event('response.output_item.done', { ...at, item })
      )
    },
    close() {
      const ended = response(answer, text)
      return (
        (text && !answer.toolCalls.length ? closeText() : '') + event(`response.${ended.status}`, { response: ended })
      )
    },
    error: (fields) => event('error', openai.error(500, { code: 'server_error', ...fields })),
  }
}

/** @type {Api} */
const responses = {
  ...openai,
  texts: (body) => (typeof body?.input === 'string' ? [body.input] : textsOf(body?.input)),
  answer: (answer) => JSON.stringify(response(answer, answer.text())),
  stream,
}

module.exports = { responses }
