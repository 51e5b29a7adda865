// Gemini's native API: generateContent and streamGenerateContent, with thought signatures.
'use strict'
const { STATUS_CODES } = require('node:http')
const { automaticBlocks, listOf } = require('./api.js')

/** @import { Answer, Api, EventWriter, ToolCall } from './api.js' */

const FINISH_REASONS = { stop: 'STOP', length: 'MAX_TOKENS', tool_calls: 'STOP', content_filter: 'SAFETY' }
/** @type {Record<number, string>} */
const STATUSES = {
  401: 'UNAUTHENTICATED',
  403: 'PERMISSION_DENIED',
  404: 'NOT_FOUND',
  429: 'RESOURCE_EXHAUSTED',
  503: 'UNAVAILABLE',
  504: 'DEADLINE_EXCEEDED',
}

/** @type {Api['error']} */
function error(code, fields) {
  const status = STATUSES[code] ?? (code >= 500 ? 'INTERNAL' : 'INVALID_ARGUMENT')
  return { error: { code, message: STATUS_CODES[code] ?? 'Error', status, ...fields } }
}

/** @param {any} content */
const textOf = (content) =>
  listOf(content?.parts)
    .map((part) => part?.text ?? '')
    .join('')

/**
 * Of parallel calls, only the first is signed.
 * @param {Answer} answer @param {ToolCall} call @param {number} index
 */
function callPart({ thinking, account }, { id, name, arguments: input }, index) {
  const isSigned = thinking !== undefined && index === 0
  return { functionCall: { id, name, args: JSON.parse(input) }, ...(isSigned && { thoughtSignature: account.signer.sign(name) }) }
}

/** @param {Answer} answer @param {object[]} parts @param {boolean} isLast */
function response(answer, parts, isLast) {
  const { inputTokens, outputTokens, cachedTokens } = answer
  const finishReason = isLast ? FINISH_REASONS[answer.finishReason] : undefined
  return JSON.stringify({
    candidates: [{ content: { parts, role: 'model' }, finishReason, index: 0 }],
    usageMetadata: {
      promptTokenCount: inputTokens,
      cachedContentTokenCount: cachedTokens || undefined,
      candidatesTokenCount: outputTokens,
      totalTokenCount: inputTokens + outputTokens,
    },
    modelVersion: answer.model,
    responseId: `gemini-${answer.serial}`,
  })
}

/**
 * @param {Answer} answer
 * @returns {EventWriter}
 */
function stream(answer) {
  /** @param {object} part */
  const event = (part, isLast = false) => `data: ${response(answer, [part], isLast)}\r\n\r\n`
  return {
    open: () => '',
    thinking: (text) => (text ? event({ text, thought: true }) : ''),
    text: (text) => event({ text }),
    toolCall: (call, index) => event(callPart(answer, call, index)),
    close: () => event({ text: '' }, true),
    error: (fields) => `data: ${JSON.stringify(error(503, fields))}\r\n\r\n`,
  }
}

/** @type {Api} */
const gemini = {
  name: 'gemini',
  read(body) {
    if (!Array.isArray(body?.contents)) return undefined
    /** @type {any[]} */
    const contents = body.contents
    const results = contents.flatMap((content) => listOf(content?.parts)).filter((part) => part?.functionResponse)
    return {
      texts: [body.systemInstruction, ...contents].map(textOf),
      toolResults: results.map(({ functionResponse }) => JSON.stringify(functionResponse.response)),
    }
  },
  blocks: (body) => automaticBlocks([body.tools, body.systemInstruction, ...body.contents], textOf),
  modelOf: ({ path }) => /models\/([^:]+):/.exec(path)?.[1],
  isStream: ({ path }) => path.includes(':streamGenerateContent'),
  answer(answer) {
    const text = answer.text()
    const parts = [
      ...(answer.thinking ? [{ text: answer.thinking, thought: true }] : []),
      ...(text || answer.toolCalls.length === 0 ? [{ text }] : []),
      ...answer.toolCalls.map((call, index) => callPart(answer, call, index)),
    ]
    return response(answer, parts, true)
  },
  stream,
  error,
  tooLong: (tokens, most) => ({
    message: `The input token count (${tokens}) exceeds the maximum number of tokens allowed (${most}).`,
  }),
}

module.exports = { gemini }
