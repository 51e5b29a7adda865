// OpenAI's chat completions, and the errors and headers that its other endpoints share.
'use strict'
const { STATUS_CODES } = require('node:http')
const { automaticBlocks, halves, listOf, messageText, settingsInBody } = require('./api.js')

/** @import { Answer, Api, EventWriter } from './api.js' */

/** @type {Record<number, object>} */
const ERRORS = {
  401: { message: 'Incorrect API key provided', code: 'invalid_api_key' },
  429: { message: 'Rate limit reached', type: 'requests', code: 'rate_limit_exceeded' },
}

/** @param {string} kind */
const limitHeaders = (kind) => ({
  limit: `x-ratelimit-limit-${kind}`,
  remaining: `x-ratelimit-remaining-${kind}`,
  reset: `x-ratelimit-reset-${kind}`,
})

/** @type {Omit<Api, 'name' | 'read' | 'answer'>} */
const openai = {
  ...settingsInBody,
  error(status, fields) {
    const type = status >= 500 ? 'server_error' : 'invalid_request_error'
    const message = STATUS_CODES[status] ?? 'Error'
    return { error: { message, type, param: null, code: null, ...ERRORS[status], ...fields } }
  },
  tooLong: (tokens, most) => ({
    message: `This model's maximum context length is ${most} tokens; the messages have ${tokens}.`,
    code: 'context_length_exceeded',
  }),
  overLimit: (type) => ({ type }),
  limitHeaders: {
    requests: limitHeaders('requests'),
    tokens: limitHeaders('tokens'),
    formatReset: (ms) => (ms < 1000 ? `${Math.ceil(ms)}ms` : `${Math.ceil(ms) / 1000}s`),
  },
  requestIdHeader: 'x-request-id',
}

// Answers are put together as text: benchmarks need the mock to be quicker than the clients that they measure.

/**
 * @param {Answer} answer
 * @param {string} object
 */
const head = ({ serial, created, model }, object) =>
  `{"id":"chatcmpl-${serial}","object":"${object}","created":${created},"model":${JSON.stringify(model)}`

/** @param {Answer} answer */
function usage({ inputTokens: input, outputTokens: output, cachedTokens, hasCache, thinkingTokens }) {
  const cached = cachedTokens || hasCache ? `,"prompt_tokens_details":{"cached_tokens":${cachedTokens}}` : ''
  const thought = thinkingTokens ? `,"completion_tokens_details":{"reasoning_tokens":${thinkingTokens}}` : ''
  return `"usage":{"prompt_tokens":${input},"completion_tokens":${output},"total_tokens":${input + output}${cached}${thought}}`
}

/** @param {Answer} answer */
function completion(answer) {
  const calls = answer.toolCalls.map(({ id, ...call }) => ({ id, type: 'function', function: call }))
  const content = JSON.stringify(answer.text() || (calls.length ? null : ''))
  const toolCalls = calls.length ? `,"tool_calls":${JSON.stringify(calls)}` : ''
  const thinking = answer.thinking ? `,"reasoning_content":${JSON.stringify(answer.thinking)}` : ''
  const message = `{"role":"assistant","content":${content},"refusal":null${thinking}${toolCalls}}`
  const choice = `{"index":0,"message":${message},"logprobs":null,"finish_reason":"${answer.finishReason}"}`
  return `${head(answer, 'chat.completion')},"choices":[${choice}],${usage(answer)}}`
}

/**
 * @param {Answer} answer
 * @returns {EventWriter}
 */
function stream(answer) {
  const start = `data: ${head(answer, 'chat.completion.chunk')}`
  /** @type {(delta: object, finish?: string) => string} */
  const chunk = (delta, finish = 'null') =>
    `${start},"choices":[{"index":0,"delta":${JSON.stringify(delta)},"logprobs":null,"finish_reason":${finish}}]}\n\n`
  return {
    open: () => chunk({ role: 'assistant', content: '' }),
    thinking: (text) => text && chunk({ reasoning_content: text }),
    text: (content) => chunk({ content }),
    toolCall: ({ id, name, arguments: input }, index) =>
      chunk({ tool_calls: [{ index, id, type: 'function', function: { name, arguments: '' } }] }) +
      halves(input)
        .map((part) => chunk({ tool_calls: [{ index, function: { arguments: part } }] }))
        .join(''),
    close: () =>
      chunk({}, `"${answer.finishReason}"`) +
      (answer.request.body.stream_options?.include_usage ? `${start},"choices":[],${usage(answer)}}\n\n` : '') +
      'data: [DONE]\n\n',
    error: (fields) => `data: ${JSON.stringify(openai.error(500, fields))}\n\n`,
  }
}

/** @type {Api} */
const chat = {
  ...openai,
  name: 'chat',
  read(body) {
    if (!Array.isArray(body?.messages)) return undefined
    const results = listOf(body.messages).filter((message) => message?.role === 'tool')
    return { texts: body.messages.map(messageText), toolResults: results.map(messageText) }
  },
  blocks: (body) => automaticBlocks([body.tools, ...body.messages], messageText),
  answer: completion,
  stream,
}

/**
 * @param {string} id
 * @returns {Api}
 */
const models = (id) => ({
  ...openai,
  name: 'models',
  read: () => ({ texts: [], toolResults: [] }),
  answer: ({ created }) =>
    JSON.stringify({ object: 'list', data: [{ id, object: 'model', created, owned_by: 'mock' }] }),
})

module.exports = { chat, models, openai }
