// Messages as Vertex serves it: the model is in the path, and the version in the body.
'use strict'
const { messages } = require('./anthropic.js')

/** @import { MockRequest } from './index.js' */

/** @param {string} path */
const modelIn = (path) => /\/models\/([^/]+):(?:raw|streamRaw)Predict(?:\?|$)/.exec(path)?.[1]

/** @type {import('./api.js').Api} */
const prediction = { ...messages, modelOf: ({ path }) => modelIn(path) }

/** The request as Anthropic would have got it. Any other stays as it is. @param {MockRequest} request @returns {MockRequest} */
function asMessages(request) {
  const model = modelIn(request.path)
  if (!model || !request.body) return request
  const { anthropic_version: version, ...body } = request.body
  const headers = { ...request.headers, 'anthropic-version': version === 'vertex-2023-10-16' ? '2023-06-01' : version }
  return { ...request, headers, body: { ...body, model } }
}

module.exports = { asMessages, prediction }
