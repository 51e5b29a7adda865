// OpenAI's embeddings. A vector depends on its input alone, so a test can tell when two were swapped.
'use strict'
const { createHash } = require('node:crypto')
const { openai } = require('./openai.js')

const DIMENSIONS = 1536
// Printing 1,536 floats takes longer than any client takes to read them.
const CACHED_VECTORS = 512
/** @type {Map<string, string>} */
const cache = new Map()

/**
 * @param {any} input A text, a list of tokens, or a list of either.
 * @returns {string[] | undefined}
 */
function inputsOf(input) {
  if (typeof input === 'string') return [input]
  if (Array.isArray(input)) return (typeof input[0] === 'number' ? [input] : input).map(String)
}

/**
 * @param {string} text
 * @param {number} dimensions
 */
function unitVector(text, dimensions) {
  const bytes = createHash('shake256', { outputLength: dimensions * 2 })
    .update(text)
    .digest()
  const vector = Float32Array.from({ length: dimensions }, (_, index) => bytes.readInt16LE(index * 2))
  const length = Math.hypot(...vector)
  return vector.map((value) => value / length)
}

/**
 * @param {string} text
 * @param {import('../chat.js').EmbeddingRequest} request
 */
function vectorJson(text, { dimensions = DIMENSIONS, encoding_format: format }) {
  const key = `${format} ${dimensions} ${text}`
  let json = cache.get(key)
  if (json === undefined) {
    const vector = unitVector(text, dimensions)
    // Nine digits identify a 32-bit float, and are about what providers send.
    json = JSON.stringify(
      format === 'base64'
        ? Buffer.from(vector.buffer).toString('base64')
        : Array.from(vector, (x) => +x.toPrecision(9)),
    )
    if (cache.size === CACHED_VECTORS) cache.clear()
    cache.set(key, json)
  }
  return json
}

/** @type {import('./api.js').Api} */
const embeddings = {
  ...openai,
  name: 'embeddings',
  read(body) {
    const texts = inputsOf(body?.input)
    return texts && { texts, toolResults: [] }
  },
  answer({ request: { body }, model, inputTokens }) {
    const data = inputsOf(body.input)?.map(
      (text, index) => `{"object":"embedding","index":${index},"embedding":${vectorJson(text, body)}}`,
    )
    const usage = `{"prompt_tokens":${inputTokens},"total_tokens":${inputTokens}}`
    return `{"object":"list","data":[${data}],"model":${JSON.stringify(model)},"usage":${usage}}`
  },
}

module.exports = { embeddings }
