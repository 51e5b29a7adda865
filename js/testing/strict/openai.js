// What OpenAI refuses in both Chat Completions and Responses.
'use strict'
const { Refusal, isPlainId, topLevelUnion, unknownField } = require('./rules.js')

/** @param {unknown} model */
const isReasoningModel = (model) => /^(o\d|gpt-[5-9])/.test(String(model))

/** @param {object} object @param {Set<string>} known @param {string} [path] Ends in a dot. */
function checkFields(object, known, path = '') {
  const name = unknownField(object, known)
  if (name) throw new Refusal(`Unknown parameter: '${path}${name}'.`, { code: 'unknown_parameter', param: path + name })
}

/** @param {unknown} value @param {string} param */
function checkPresent(value, param) {
  if (value !== undefined && value !== null) return
  throw new Refusal(`Missing required parameter: '${param}'.`, { code: 'missing_required_parameter', param })
}

/** @param {unknown} value @param {string} param @param {number} [most] Characters. */
function checkString(value, param, most = Infinity) {
  checkPresent(value, param)
  if (typeof value !== 'string') {
    throw new Refusal(`Invalid type for '${param}': expected a string.`, { code: 'invalid_type', param })
  }
  if (value.length <= most) return
  const message = `Invalid '${param}': string too long. Expected a string with maximum length ${most}.`
  throw new Refusal(message, { code: 'string_above_max_length', param })
}

/** @param {any} value @param {Set<string>} supported @param {string} param */
function checkOneOf(value, supported, param) {
  if (supported.has(value)) return
  const message = `Invalid value: '${value}'. Supported values are: '${[...supported].join("', '")}'.`
  throw new Refusal(message, { code: 'invalid_value', param })
}

/** @param {any} schema @returns {string | undefined} Why structured outputs cannot enforce it. */
function strictFault(schema) {
  if (typeof schema !== 'object' || schema === null) return undefined
  if (schema.type === 'object') {
    if (schema.additionalProperties !== false) return "'additionalProperties' is required to be supplied and to be false"
    const missing = Object.keys(schema.properties ?? {}).find((name) => !schema.required?.includes(name))
    if (missing) return `'required' is required to include every key in properties. Missing '${missing}'`
  }
  const inner = [schema.properties, schema.$defs, schema.anyOf].flatMap((each) => Object.values(each ?? {}))
  return [...inner, schema.items].map(strictFault).find(Boolean)
}

/** @param {any} tool A function's name, parameters and strict. @param {string} path Ends in a dot. */
function checkFunction({ name, parameters, strict }, path) {
  checkString(name, `${path}name`, 128)
  if (!isPlainId(name)) {
    const message = `Invalid '${path}name': string does not match pattern '^[a-zA-Z0-9_-]+$'.`
    throw new Refusal(message, { code: 'invalid_value', param: `${path}name` })
  }
  const fault = topLevelUnion(parameters)
    ? "schema must have type 'object' and not have 'oneOf'/'anyOf'/'allOf'/'enum'/'not' at the top level"
    : strict && strictFault(parameters)
  if (!fault) return
  const more = { code: 'invalid_function_parameters', param: `${path}parameters` }
  throw new Refusal(`Invalid schema for function '${name}': ${fault}.`, more)
}

/** @param {any} format A JSON schema's name, schema and strict. @param {string} param */
function checkJsonSchema({ name, schema, strict }, param) {
  checkString(name, `${param}.name`, 64)
  const fault = strict && strictFault(schema)
  if (fault) throw new Refusal(`Invalid schema for response_format '${name}': ${fault}.`, { param })
}

module.exports = { checkFields, checkFunction, checkJsonSchema, checkOneOf, checkPresent, checkString, isReasoningModel }
