// A misspelt option would leave the mock healthy, and a test of faults would pass without meeting one.
'use strict'

/** @import { Behaviour, MockOptions, Reply, ReplyOptions } from './index.js' */

const BEHAVIOUR = ['reply', 'latency', 'refusalDelay', 'chunkDelay', 'limits', 'outage', 'contextWindow', 'apis', 'thinking', 'promptCache']
const OPTIONS = [...BEHAVIOUR, 'apiKey', 'acceptsKey', 'model', 'record', 'port', 'tls', 'strict']
const APIS = ['chat', 'responses', 'messages', 'gemini', 'embeddings', 'models']
const LIMITS = ['rpm', 'burst', 'tpm', 'tokensLeft', 'window', 'maxConcurrent', 'headers', 'retryAfter', 'freeCacheReads']
const FAULTS = ['reset', 'hang', 'stall', 'cut', 'end', 'error']
const REPLY = [
  'content',
  'chunks',
  'thinking',
  'toolCalls',
  'finishReason',
  'usage',
  'status',
  'error',
  'headers',
  'body',
  'raw',
  'gzip',
  'redirect',
  'delay',
  'chunkDelay',
  'fault',
  'after',
  'keepAlive',
]

/**
 * @param {string} what
 * @param {string[]} names
 * @param {string[]} known
 */
function checkNames(what, names, known) {
  const unknown = names.find((name) => !known.includes(name))
  if (unknown !== undefined) throw new TypeError(`Unknown ${what} "${unknown}"; the mock knows ${known.join(', ')}`)
}

/**
 * @param {Reply} reply
 * @returns {ReplyOptions}
 */
function toReply(reply) {
  if (typeof reply === 'string') return { content: reply }
  if (typeof reply === 'number') return { status: reply }
  checkNames('reply field', Object.keys(reply), REPLY)
  if (reply.fault) checkNames('fault', [reply.fault], FAULTS)
  return reply
}

/**
 * @param {NonNullable<Behaviour['outage']>} outage
 * @returns {{ every: number, reply: ReplyOptions }}
 */
function toOutage(outage) {
  const { every = 1, ...reply } = typeof outage === 'number' ? { status: outage } : outage
  return { every, reply: toReply(reply) }
}

/**
 * @param {Behaviour} behaviour
 * @param {string[]} [known]
 */
function checkBehaviour(behaviour, known = BEHAVIOUR) {
  checkNames('option', Object.keys(behaviour), known)
  const { limits = {}, apis = [], reply } = behaviour
  checkNames('API', apis, APIS)
  checkNames('limit', Object.keys(limits), LIMITS)
  checkNames('window field', Object.keys(limits.window ?? {}), ['ms', 'requests'])
  if (limits.burst && !limits.rpm) throw new TypeError('limits.burst needs limits.rpm, the rate at which it refills')
  if (reply !== undefined && typeof reply !== 'function') toReply(reply)
}

/** @param {MockOptions} options */
const checkOptions = (options) => checkBehaviour(options, OPTIONS)

module.exports = { checkBehaviour, checkOptions, toOutage, toReply }
