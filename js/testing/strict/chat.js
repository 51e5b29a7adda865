// What Chat Completions refuses.
'use strict'
const { listOf } = require('../api.js')
const { checkFields, checkFunction, checkJsonSchema, checkOneOf, checkPresent, checkString, isReasoningModel } = require('./openai.js')
const { Refusal, setOf } = require('./rules.js')

const FIELDS = setOf(`
  audio frequency_penalty function_call functions logit_bias logprobs max_completion_tokens max_tokens messages metadata
  modalities model moderation n parallel_tool_calls prediction presence_penalty prompt_cache_key prompt_cache_options
  prompt_cache_retention reasoning_effort response_format safety_identifier seed service_tier stop store stream
  stream_options temperature tool_choice tools top_logprobs top_p user verbosity web_search_options`)
const ROLES = setOf('system developer user assistant tool function')
const MESSAGE_FIELDS = setOf(`
  annotations audio content function_call name parsed reasoning_content refusal role tool_call_id tool_calls`)
const USER_PARTS = setOf('text image_url input_audio file')
const OTHER_PARTS = setOf('text refusal')
const PART_FIELDS = setOf('type text annotations refusal image_url input_audio file prompt_cache_breakpoint')
const TOOL_TYPES = setOf('function custom')
const FUNCTION_FIELDS = setOf('name description parameters strict')
const LONGEST_CALL_ID = 40

/** @param {any} message @param {string} path */
function checkMessage(message, path) {
  const { role, content, tool_calls: calls } = message
  checkOneOf(role, ROLES, `${path}.role`)
  checkFields(message, MESSAGE_FIELDS, `${path}.`)
  if (!calls && !message.function_call && !message.refusal) checkPresent(content, `${path}.content`)
  for (const name of ['content', 'tool_calls']) {
    if (!Array.isArray(message[name]) || message[name].length > 0) continue
    throw new Refusal(`Invalid '${path}.${name}': empty array.`, { code: 'empty_array', param: `${path}.${name}` })
  }
  for (const [index, part] of listOf(content).entries()) {
    checkOneOf(part.type, role === 'user' ? USER_PARTS : OTHER_PARTS, `${path}.content[${index}].type`)
    checkFields(part, PART_FIELDS, `${path}.content[${index}].`)
  }
  for (const [index, call] of listOf(calls).entries()) {
    const at = `${path}.tool_calls[${index}]`
    checkString(call.id, `${at}.id`, LONGEST_CALL_ID)
    checkOneOf(call.type, TOOL_TYPES, `${at}.type`)
    if (call.type === 'function') checkString(call.function?.arguments, `${at}.function.arguments`)
  }
}

/** Each call's result comes before any other message. @param {any[]} messages */
function checkToolTurns(messages) {
  let unanswered = new Set()
  for (const message of [...messages, {}]) {
    if (message.role === 'tool') {
      if (unanswered.delete(message.tool_call_id)) continue
      throw new Refusal("Invalid parameter: messages with role 'tool' must be a response to a preceding message with 'tool_calls'.")
    }
    if (unanswered.size > 0) {
      const rule = "An assistant message with 'tool_calls' must be followed by tool messages responding to each 'tool_call_id'."
      throw new Refusal(`${rule} The following tool_call_ids did not have response messages: ${[...unanswered].join(', ')}`)
    }
    unanswered = new Set(listOf(message.tool_calls).map(({ id }) => id))
  }
}

/** @param {any} body */
function checkTools(body) {
  const tools = listOf(body.tools)
  for (const [index, tool] of tools.entries()) {
    checkOneOf(tool.type, TOOL_TYPES, `tools[${index}].type`)
    if (tool.type !== 'function') continue
    checkPresent(tool.function, `tools[${index}].function`)
    checkFields(tool.function, FUNCTION_FIELDS, `tools[${index}].function.`)
    checkFunction(tool.function, `tools[${index}].function.`)
  }
  const param = ['tool_choice', 'parallel_tool_calls'].find((name) => body[name] !== undefined)
  if (param && tools.length === 0) {
    throw new Refusal(`Invalid value for '${param}': '${param}' is only allowed when 'tools' are specified.`, { param })
  }
}

/** @param {any} body */
function checkForModel({ model, max_tokens: cap, tools, reasoning_effort: effort }) {
  if (cap !== undefined && isReasoningModel(model)) {
    const message = "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."
    throw new Refusal(message, { code: 'unsupported_parameter', param: 'max_tokens' })
  }
  const reasons = /^gpt-(5\.[6-9]|[6-9])/.test(model) ? effort !== 'none' : model.startsWith('gpt-5.4') && effort && effort !== 'none'
  if (reasons && listOf(tools).length > 0) {
    const fault = `Function tools with reasoning_effort are not supported for ${model} in /v1/chat/completions.`
    throw new Refusal(`${fault} Please use /v1/responses instead.`, { param: 'reasoning_effort' })
  }
}

/** @param {import('../index.js').MockRequest} request */
function checkChat({ body }) {
  checkFields(body, FIELDS)
  checkString(body.model, 'model')
  checkPresent(body.messages[0], 'messages[0]')
  for (const [index, message] of body.messages.entries()) checkMessage(message, `messages[${index}]`)
  checkToolTurns(body.messages)
  checkTools(body)
  checkForModel(body)
  if (body.response_format?.type === 'json_schema') checkJsonSchema(body.response_format.json_schema, 'response_format')
  if (body.stream_options && !body.stream) {
    throw new Refusal("The 'stream_options' parameter is only allowed when 'stream' is enabled.", { param: 'stream_options' })
  }
}

module.exports = { checkChat }
