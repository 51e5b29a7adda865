// What the Responses API refuses.
'use strict'
const { listOf } = require('../api.js')
const { isReference } = require('../response-store.js')
const { checkFields, checkFunction, checkJsonSchema, checkOneOf, checkPresent, checkString } = require('./openai.js')
const { Refusal, setOf } = require('./rules.js')

/** @import { Account } from '../api.js' */

const FIELDS = setOf(`
  access_programs background background_options context_management conversation image include input instructions
  max_output_tokens max_tool_calls metadata model moderation parallel_tool_calls previous_response_id prompt
  prompt_cache_key prompt_cache_options prompt_cache_retention reasoning safety_identifier service_tier storage_routing
  store stream stream_options temperature text tool_choice tools top_logprobs top_p truncation user`)
/** The items of built-in tools are not checked. @type {Record<string, { prefix: string, fields: Set<string> }>} */
const ITEMS = {
  message: { prefix: 'msg', fields: setOf('type id role content status phase') },
  reasoning: { prefix: 'rs', fields: setOf('type id summary content encrypted_content status') },
  function_call: { prefix: 'fc', fields: setOf('type id call_id name arguments status async caller namespace') },
  function_call_output: { prefix: 'fc', fields: setOf('type id call_id output status caller name namespace') },
}
const ROLES = setOf('system developer user assistant')
const INPUT_PARTS = setOf('input_text input_image input_file input_audio')
const OUTPUT_PARTS = setOf('output_text refusal')
const FUNCTION_FIELDS = setOf('type name description parameters strict defer_loading allowed_callers output_schema async')
const LONGEST_ID = 64
const LEAST_OUTPUT_TOKENS = 16

/** @param {string} id */
function notFound(id) {
  const advice = 'Items are not persisted when `store` is set to false. Try again with `store` set to true, or remove this item from your input.'
  return new Refusal(`Item with id '${id}' not found. ${advice}`, { status: 404, param: 'input' })
}

/** @param {any} item @param {string} path @param {Account} account */
function checkReasoning({ id, summary, encrypted_content: encrypted }, path, { signer, responses }) {
  checkPresent(summary, `${path}.summary`)
  if (!encrypted && !responses.item(id)) throw notFound(id)
  if (encrypted && encrypted !== signer.sign(String(id))) {
    throw new Refusal(`The encrypted content for item ${id} could not be verified.`, { code: 'invalid_encrypted_content' })
  }
}

/** @param {any} item @param {string} path @param {Account} account */
function checkItem(item, path, account) {
  if (isReference(item)) {
    if (account.responses.item(item.id)) return
    throw notFound(item.id)
  }
  const { type = 'message', id, role } = item
  if (!Object.hasOwn(ITEMS, type)) return
  const { prefix, fields } = ITEMS[type]
  checkFields(item, fields, `${path}.`)
  if (id !== undefined && id !== null) {
    checkString(id, `${path}.id`, LONGEST_ID)
    const message = `Invalid '${path}.id': '${id}'. Expected an ID that begins with '${prefix}'.`
    if (!id.startsWith(prefix)) throw new Refusal(message, { code: 'invalid_value', param: `${path}.id` })
  }
  if (type === 'reasoning') return checkReasoning(item, path, account)

  if (type === 'message') checkOneOf(role, ROLES, `${path}.role`)
  else checkString(item.call_id, `${path}.call_id`, LONGEST_ID)
  if (type === 'function_call') return checkString(item.arguments, `${path}.arguments`)
  const name = type === 'message' ? 'content' : 'output'
  checkPresent(item[name], `${path}.${name}`)
  for (const [index, part] of listOf(item[name]).entries()) {
    checkOneOf(part.type, role === 'assistant' ? OUTPUT_PARTS : INPUT_PARTS, `${path}.${name}[${index}].type`)
  }
}

/** @param {any[]} items */
function checkCalls(items) {
  /** @param {string} ending */
  const idsOf = (ending) => new Set(items.filter(({ type }) => type?.endsWith(ending)).map((item) => item.call_id))
  const [calls, outputs] = [idsOf('_call'), idsOf('function_call_output')]
  for (const id of outputs) {
    if (!calls.has(id)) throw new Refusal(`No tool call found for function call output with call_id ${id}.`, { param: 'input' })
  }
  for (const id of idsOf('function_call')) {
    if (!outputs.has(id)) throw new Refusal(`No tool output found for function call ${id}.`, { param: 'input' })
  }
}

/** A stored item and the reasoning that led to it come together, and once. @param {any[]} items @param {Account} account */
function checkStoredItems(items, { responses }) {
  const seen = new Set()
  for (const [index, { id, type }] of items.entries()) {
    if (!id) continue
    if (seen.has(id)) throw new Refusal(`Duplicate item found with id ${id}. Remove duplicate items from your input and try again.`, { param: 'input' })
    seen.add(id)
    const [first, second] = responses.item(id)?.response.output ?? []
    if (first?.type !== 'reasoning') continue
    const fault = `Item '${id}' of type '${type}' was provided without its required`
    if (!seen.has(first.id)) throw new Refusal(`${fault} 'reasoning' item: '${first.id}'.`, { param: 'input' })
    const next = items[index + 1]
    const isFollowed = next?.role === 'assistant' || next?.type === 'function_call'
    if (id === first.id && second && !isFollowed) throw new Refusal(`${fault} following item.`, { param: 'input' })
  }
}

/** @param {import('../index.js').MockRequest} request @param {Account} account */
function checkResponses({ body }, account) {
  checkFields(body, FIELDS)
  checkString(body.model, 'model')
  const { previous_response_id: previous, max_output_tokens: cap } = body
  if (previous && !account.responses.response(previous)) {
    const more = { code: 'previous_response_not_found', param: 'previous_response_id' }
    throw new Refusal(`Previous response with id '${previous}' not found.`, more)
  }
  for (const [index, item] of listOf(body.input).entries()) checkItem(item, `input[${index}]`, account)
  const items = account.responses.conversation(body)
  // The mock keeps no Conversations, where a call may be.
  if (!body.conversation) checkCalls(items)
  checkStoredItems(items, account)
  for (const [index, tool] of listOf(body.tools).entries()) {
    checkPresent(tool.type, `tools[${index}].type`)
    if (tool.type !== 'function') continue
    checkFunction(tool, `tools[${index}].`)
    checkFields(tool, FUNCTION_FIELDS, `tools[${index}].`)
  }
  if (body.text?.format?.type === 'json_schema') checkJsonSchema(body.text.format, 'text.format')
  if (typeof cap === 'number' && cap < LEAST_OUTPUT_TOKENS) {
    const message = `Invalid 'max_output_tokens': integer below minimum value. Expected a value >= ${LEAST_OUTPUT_TOKENS}, but got ${cap} instead.`
    throw new Refusal(message, { code: 'integer_below_min_value', param: 'max_output_tokens' })
  }
}

module.exports = { checkResponses }
