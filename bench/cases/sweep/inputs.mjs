// Requests of the shapes that applications send. Each ends with `question`, which the mock echoes.
import { randomBytes } from 'node:crypto'
import { ENGLISH, makePrompt, MULTILINGUAL, requestFor } from '../../lib/prompts.mjs'

/** @import { ChatRequest } from '../../../js/chat.js' */
/** @import { Prompt } from '../../lib/prompts.mjs' */

/**
 * @typedef {object} Input
 * @property {Prompt} question
 * @property {ChatRequest} request
 * @property {object} [forClaude] The fields that a user of Anthropic's SDK would write differently.
 */

const CHINESE = [
  '您好，我上周在贵店买了一台空气净化器，今天开机以后一直有异响。\n',
  '请先检查滤芯外面的塑料包装是否已经拆掉，然后把机器放在平整的地面上再试一次。',
  '如果问题仍然存在，可以在订单页面申请“七天无理由退货”，运费由我们承担。\n\n',
]

/** @returns {Input} */
export function prompt(bytes = 300, sentences = ENGLISH) {
  const question = makePrompt(0, bytes, sentences)
  return { question, request: requestFor(question) }
}

export const chinese = () => prompt(100_000, CHINESE)

/** Short questions and longer answers, in turn. @param {number} count @returns {Input} */
export function conversation(count) {
  const { question, request } = prompt()
  const earlier = Array.from({ length: count }, (_, id) =>
    id % 2
      ? { role: 'assistant', content: makePrompt(id, 400 + (id % 7) * 100, id % 5 ? ENGLISH : MULTILINGUAL).text }
      : { role: 'user', content: makePrompt(id, 40 + (id % 5) * 30).text },
  )
  return { question, request: { messages: [...earlier, ...request.messages] } }
}

/** @returns {Input} */
export function tools() {
  const { question, request } = prompt()
  const functions = Array.from({ length: 50 }, (_, id) => {
    const fields = Array.from({ length: 5 }, (_, field) => [
      `field_${field}`,
      { type: 'string', description: makePrompt(field, 60).text, ...(field === 4 && { enum: ['low', 'high'] }) },
    ])
    const parameters = { type: 'object', properties: Object.fromEntries(fields), required: ['field_0', 'field_1'] }
    return { name: `tool_${id}`, description: makePrompt(id, 160).text, parameters }
  })
  return {
    question,
    request: { ...request, tools: functions.map((each) => ({ type: 'function', function: each })) },
    forClaude: { tools: functions.map(({ parameters, ...rest }) => ({ ...rest, input_schema: parameters })) },
  }
}

/** @returns {Input} */
export function image() {
  const { question } = prompt()
  const data = randomBytes(10_000_000).toString('base64')
  const asking = (/** @type {any} */ part) => ({
    messages: [{ role: 'user', content: [{ type: 'text', text: question.text }, part] }],
  })
  return {
    question,
    request: asking({ type: 'image_url', image_url: { url: `data:image/jpeg;base64,${data}` } }),
    forClaude: asking({ type: 'image', source: { type: 'base64', media_type: 'image/jpeg', data } }),
  }
}
