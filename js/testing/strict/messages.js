// What Anthropic's Messages API refuses.
'use strict'
const { blocksOf, signatureOf } = require('../anthropic.js')
const { listOf } = require('../api.js')
const { Refusal, isPlainId, setOf, topLevelUnion, unknownField } = require('./rules.js')

/** @import { Account } from '../api.js' */

const FIELDS = setOf(`
  billing_policy cache_control compaction container context_management diagnostics fallback_credit_token fallbacks
  inference_geo max_tokens mcp_servers messages metadata model output_config output_format resumption
  server_timeout_minutes service_tier speed stop_sequences stream system temperature thinking thread tool_choice tools
  top_k top_p`)
const MESSAGE_FIELDS = setOf('role content')
/** The blocks of built-in tools are not checked. @type {Record<string, Set<string>>} */
const BLOCK_FIELDS = {
  text: setOf('type text citations cache_control'),
  image: setOf('type source cache_control'),
  document: setOf('type source title context citations cache_control'),
  thinking: setOf('type thinking signature'),
  tool_use: setOf('type id name input caller toolset_name cache_control'),
  tool_result: setOf('type tool_use_id content is_error status toolset_name cache_control'),
}
const OPENAI_PARTS = setOf('image_url input_audio file refusal input_text input_image input_file output_text')
const IMAGE_TYPES = setOf('image/jpeg image/png image/gif image/webp')
const TOOL_FIELDS = setOf(`
  type name description input_schema strict cache_control allowed_callers defer_loading eager_input_streaming input_examples`)
const TOOL_CHOICES = setOf('auto any tool none')
/** From this version on, temperature, top_p and top_k are gone. */
const NO_SAMPLING_VERSION = '2026-10-21'
const MOST_CACHE_MARKS = 4
const LEAST_THINKING_BUDGET = 1024

/** @param {string} model */
const isFrom55 = (model) => /^claude-[a-z]+-(5[-.][5-9]\b|[6-9]\b)/.test(model)

/** @param {object} object @param {Set<string>} known @param {string} [path] Ends in a dot. */
function checkFields(object, known, path = '') {
  const name = unknownField(object, known)
  if (name) throw new Refusal(`${path}${name}: Extra inputs are not permitted`)
}

/** @param {any} block @param {string} path */
function checkBlock(block, path) {
  const { type, source, input } = block
  if (OPENAI_PARTS.has(type)) throw new Refusal(`${path}: Input tag '${type}' found using 'type' does not match any of the expected tags`)
  if (!Object.hasOwn(BLOCK_FIELDS, type)) return
  checkFields(block, BLOCK_FIELDS[type], `${path}.${type}.`)
  if (type === 'text' && !block.text) throw new Refusal('messages: text content blocks must be non-empty')
  if (type === 'image' && source.type === 'base64' && !IMAGE_TYPES.has(source.media_type)) {
    throw new Refusal(`${path}.image.source.base64.media_type: Input should be '${[...IMAGE_TYPES].join("', '")}'`)
  }
  if (type === 'tool_use' && !isPlainId(block.id)) throw new Refusal(`${path}.tool_use.id: String should match pattern '^[a-zA-Z0-9_-]+$'`)
  if (type === 'tool_use' && (typeof input !== 'object' || input === null || Array.isArray(input))) {
    throw new Refusal(`${path}.tool_use.input: Input should be a valid dictionary`)
  }
  if (type !== 'tool_result') return
  for (const [index, inner] of listOf(block.content).entries()) checkBlock(inner, `${path}.tool_result.content.${index}`)
}

/** @param {any} body @param {number} turn @param {any} block @param {string} path @param {Account} account */
function checkThinking(body, turn, block, path, account) {
  const [own, binding] = signatureOf(account, block.thinking, { ...body, messages: body.messages.slice(0, turn) })
  const signature = String(block.signature)
  if (!signature.startsWith(own)) throw new Refusal(`${path}: Invalid \`signature\` in \`thinking\` block`)
  if (isFrom55(body.model) && !body.thinking?.block_binding && signature !== own + binding) {
    throw new Refusal(`${path}: Invalid \`signature\` in \`thinking\` block. The block is bound to a different conversation.`)
  }
}

/** @param {any} body @param {Account} account */
function checkTurns(body, account) {
  if (body.messages.length === 0) throw new Refusal('messages: at least one message is required')
  for (const [turn, message] of listOf(body.messages).entries()) {
    const { role, content } = message
    const path = `messages.${turn}`
    if (role !== 'user' && role !== 'assistant' && !(role === 'system' && turn > 0)) {
      throw new Refusal(`messages: Unexpected role "${role}". Allowed roles are "user" or "assistant"`)
    }
    checkFields(message, MESSAGE_FIELDS, `${path}.`)
    if (!content?.length && !(role === 'assistant' && turn === body.messages.length - 1)) {
      throw new Refusal(`${path}: all messages must have non-empty content except for the optional final assistant message`)
    }
    for (const [index, block] of listOf(content).entries()) {
      const at = `${path}.content.${index}`
      checkBlock(block, at)
      if (block.type === 'thinking') checkThinking(body, turn, block, at, account)
      // The mock redacts nothing, so this came from elsewhere.
      if (block.type === 'redacted_thinking') throw new Refusal(`${at}: Invalid \`data\` in \`redacted_thinking\` block`)
    }
  }
}

/** Results open the turn after their calls. Messages of one role in a row are one turn. @param {any[]} messages */
function checkToolTurns(messages) {
  const seen = new Set()
  const unanswered = new Set()
  /** @param {number} turn */
  const missing = (turn) =>
    new Refusal(`messages.${turn}: \`tool_use\` ids were found without \`tool_result\` blocks immediately after: ${[...unanswered].join(', ')}`)
  for (const [turn, { role, content }] of messages.entries()) {
    if (role === 'assistant' && messages[turn - 1]?.role !== role && unanswered.size > 0) throw missing(turn - 2)
    for (const [index, { type, id, tool_use_id: answered }] of blocksOf(content).entries()) {
      const path = `messages.${turn}.content.${index}`
      if (type === 'tool_result') {
        if (unanswered.delete(answered)) continue
        throw new Refusal(`${path}: unexpected \`tool_use_id\` found in \`tool_result\` blocks: ${answered}`)
      }
      if (role !== 'assistant' && unanswered.size > 0) throw missing(turn - 1)
      if (type !== 'tool_use') continue
      if (seen.has(id)) throw new Refusal(`${path}: \`tool_use\` ids must be unique`)
      seen.add(id)
      unanswered.add(id)
    }
  }
  if (unanswered.size > 0) throw missing(messages.length - 1)
}

/** @param {any} body */
function checkTools({ model, tools, tool_choice: choice, thinking }) {
  for (const [index, tool] of listOf(tools).entries()) {
    const path = `tools.${index}.custom`
    if (tool.type === 'function') throw new Refusal(`tools.${index}: Input tag 'function' found using 'type' does not match any of the expected tags`)
    if ((tool.type ?? 'custom') !== 'custom') continue
    checkFields(tool, TOOL_FIELDS, `${path}.`)
    if (!isPlainId(tool.name)) throw new Refusal(`${path}.name: String should match pattern '^[a-zA-Z0-9_-]{1,128}$'`)
    if (topLevelUnion(tool.input_schema)) {
      throw new Refusal(`${path}.input_schema: input_schema does not support oneOf, allOf, or anyOf at the top level`)
    }
    if (tool.input_schema?.type !== 'object') throw new Refusal(`${path}.input_schema.type: Input should be 'object'`)
  }
  if (choice === undefined) return
  if (!TOOL_CHOICES.has(choice?.type)) throw new Refusal('tool_choice: Input should be a valid dictionary with a known type')
  if (choice.type !== 'any' && choice.type !== 'tool') return
  if (thinking?.type === 'enabled') throw new Refusal('Thinking may not be enabled when tool_choice forces tool use.')
  if (isFrom55(model)) throw new Refusal('tool_choice: type "tool" and "any" are not supported for this model.')
}

/** @param {any} body @param {string} version */
function checkSettings(body, version) {
  const { max_tokens: cap, temperature = 1, thinking } = body
  if (!Number.isInteger(cap)) throw new Refusal('max_tokens: Field required')
  const sampling = ['temperature', 'top_p', 'top_k'].find((name) => name in body)
  if (sampling && version >= NO_SAMPLING_VERSION) throw new Refusal(`${sampling}: Extra inputs are not permitted`)
  if (temperature < 0 || temperature > 1) throw new Refusal('temperature: range: 0..1')
  if (thinking?.type !== 'enabled') return
  if (temperature !== 1) throw new Refusal('`temperature` may only be set to 1 when thinking is enabled.')
  if (!(thinking.budget_tokens >= LEAST_THINKING_BUDGET)) {
    throw new Refusal(`thinking.enabled.budget_tokens: Input should be greater than or equal to ${LEAST_THINKING_BUDGET}`)
  }
  if (thinking.budget_tokens >= cap) throw new Refusal('`max_tokens` must be greater than `thinking.budget_tokens`.')
}

/** @param {any} body */
function checkCacheMarks(body) {
  const blocks = [body.tools, body.system, ...listOf(body.messages).map(({ content }) => content)].flatMap(listOf)
  const marks = [body, ...blocks].filter((each) => each.cache_control).length
  if (marks <= MOST_CACHE_MARKS) return
  throw new Refusal(`A maximum of ${MOST_CACHE_MARKS} blocks with cache_control may be provided. Found ${marks}.`)
}

/** @param {import('../index.js').MockRequest} request @param {Account} account */
function checkMessages({ body, headers }, account) {
  const version = headers['anthropic-version']
  if (!version) throw new Refusal('anthropic-version: header is required')
  checkFields(body, FIELDS)
  if (typeof body.model !== 'string') throw new Refusal('model: Field required')
  checkSettings(body, String(version))
  for (const [index, block] of listOf(body.system).entries()) checkBlock(block, `system.${index}`)
  checkTurns(body, account)
  checkToolTurns(body.messages)
  checkTools(body)
  checkCacheMarks(body)
}

module.exports = { checkMessages }
