// OpenAI's Responses API: text, function calls, reasoning items and stored state.
'use strict'
const { automaticBlocks, halves, namedEvent, textOf } = require('./api.js')
const { openai } = require('./openai.js')

/** @import { Answer, Api, EventWriter, ToolCall } from './api.js' */

/** @type {Record<string, string>} */
const INCOMPLETE = { length: 'max_output_tokens', content_filter: 'content_filter' }

/** @param {string} text */
const textPart = (text) => ({ type: 'output_text', text, annotations: [], logprobs: [] })

/** @param {string} text */
const summaryPart = (text) => ({ type: 'summary_text', text })

/** @param {Answer} answer */
function reasoningItem({ serial, thinking, request: { body }, account }) {
  const id = `rs_${serial}`
  const isEncrypted = body.store === false || body.include?.includes('reasoning.encrypted_content')
  return {
    id,
    type: 'reasoning',
    summary: thinking ? [summaryPart(thinking)] : [],
    ...(isEncrypted && { encrypted_content: account.signer.sign(id) }),
  }
}

/**
 * @param {Answer} answer
 * @param {string} text
 */
const messageItem = ({ serial }, text) => ({
  id: `msg_${serial}`,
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

/** @param {Answer} answer */
const begun = ({ serial, created, model }) => ({
  id: `resp_${serial}`,
  object: 'response',
  created_at: created,
  model,
  status: 'in_progress',
  error: null,
  incomplete_details: null,
  output: [],
  usage: null,
})

/**
 * Gives the whole response, and stores it.
 * @param {Answer} answer
 * @param {string} text
 */
function finish(answer, text) {
  const { inputTokens, outputTokens } = answer
  const reason = INCOMPLETE[answer.finishReason]
  const response = {
    ...begun(answer),
    status: reason ? 'incomplete' : 'completed',
    incomplete_details: reason ? { reason } : null,
    output: [
      ...(answer.thinking === undefined ? [] : [reasoningItem(answer)]),
      ...(text ? [messageItem(answer, text)] : []),
      ...answer.toolCalls.map(callItem),
    ],
    usage: {
      input_tokens: inputTokens,
      input_tokens_details: { cached_tokens: answer.cachedTokens },
      output_tokens: outputTokens,
      output_tokens_details: { reasoning_tokens: answer.thinkingTokens },
      total_tokens: inputTokens + outputTokens,
    },
  }
  answer.account.responses.add(answer.request.body, response)
  return response
}

/**
 * @param {Answer} answer
 * @returns {EventWriter}
 */
function stream(answer) {
  let sequence = 0
  let index = -1
  let text = ''
  /** @type {typeof namedEvent} */
  const event = (type, fields) => namedEvent(`response.${type}`, { sequence_number: sequence++, ...fields })
  /** @param {object} item */
  const added = (item) => event('output_item.added', { output_index: ++index, item })
  /** @param {object} item */
  const done = (item) => event('output_item.done', { output_index: index, item })
  const message = messageItem(answer, '')
  const inText = () => ({ item_id: message.id, output_index: index, content_index: 0 })

  const openText = () =>
    added({ ...message, status: 'in_progress', content: [] }) +
    event('content_part.added', { ...inText(), part: textPart('') })
  const closeText = () =>
    event('output_text.done', { ...inText(), text, logprobs: [] }) +
    event('content_part.done', { ...inText(), part: textPart(text) }) +
    done(messageItem(answer, text))

  /** @param {string} id @param {string} summary */
  function summaryEvents(id, summary) {
    const at = { item_id: id, output_index: index, summary_index: 0 }
    return (
      event('reasoning_summary_part.added', { ...at, part: summaryPart('') }) +
      event('reasoning_summary_text.delta', { ...at, delta: summary }) +
      event('reasoning_summary_text.done', { ...at, text: summary }) +
      event('reasoning_summary_part.done', { ...at, part: summaryPart(summary) })
    )
  }

  return {
    open: () => event('created', { response: begun(answer) }),
    thinking(summary) {
      const item = reasoningItem(answer)
      return added({ ...item, summary: [] }) + (summary && summaryEvents(item.id, summary)) + done(item)
    },
    text(delta) {
      const opening = !text && delta ? openText() : ''
      text += delta
      return text && opening + event('output_text.delta', { ...inText(), delta, logprobs: [] })
    },
    toolCall(call, number) {
      const item = callItem(call)
      const opening = (text && number === 0 ? closeText() : '') + added({ ...item, status: 'in_progress', arguments: '' })
      const at = { output_index: index, item_id: item.id }
      const parts = halves(call.arguments).map((delta) => event('function_call_arguments.delta', { ...at, delta }))
      const closing = event('function_call_arguments.done', { ...at, arguments: call.arguments }) + done(item)
      return opening + parts.join('') + closing
    },
    close() {
      const response = finish(answer, text)
      return (text && !answer.toolCalls.length ? closeText() : '') + event(response.status, { response })
    },
    error: (fields) =>
      namedEvent('error', { sequence_number: sequence++, ...openai.error(500, { code: 'server_error', ...fields }) }),
  }
}

/** @param {any} item */
const itemText = (item) => textOf(item?.content ?? item?.output)

/** @type {Api} */
const responses = {
  ...openai,
  name: 'responses',
  read(body, account) {
    if (typeof body?.input !== 'string' && !Array.isArray(body?.input)) return undefined
    const items = account.responses.conversation(body)
    return {
      texts: [textOf(body.instructions), ...items.map(itemText)],
      toolResults: items.filter((item) => item?.type === 'function_call_output').map(itemText),
    }
  },
  blocks: (body, account) =>
    automaticBlocks([body.tools, { content: body.instructions }, ...account.responses.conversation(body)], itemText),
  answer: (answer) => JSON.stringify(finish(answer, answer.text())),
  stream,
}

module.exports = { responses }
