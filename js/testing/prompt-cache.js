// A provider's prompt cache: which prefixes of a prompt it has seen, for the usage that an answer reports.
'use strict'
const { createHash } = require('node:crypto')
const { toTokens } = require('./api.js')

/** @import { Block, CacheUsage } from './api.js' */

const LEAST_TOKENS = 1024
const LIFETIME_MS = 5 * 60_000
const MOST_PREFIXES = 100_000
/** How many blocks before a mark Anthropic looks for a prefix that it holds. */
const LOOKBACK = 20

class PromptCache {
  /** When each prefix expires, the soonest first. @type {Map<string, number>} */
  #expiries = new Map()

  /**
   * What is written can be read only once the answer has begun, which is when to call `commit`.
   * @param {string} model
   * @param {Block[]} blocks
   * @returns {CacheUsage}
   */
  lookUp(model, blocks) {
    const hash = createHash('sha1').update(model)
    let length = 0
    const prefixes = blocks.map(({ json, text, isMarked }) => {
      length += text.length
      return { key: hash.update(json).copy().digest('base64'), tokens: toTokens(length), isMarked }
    })
    const now = performance.now()
    const held = prefixes.findLast(({ key }, index) => {
      const isInReach = prefixes.slice(index, index + LOOKBACK + 1).some(({ isMarked }) => isMarked)
      return isInReach && (this.#expiries.get(key) ?? 0) > now
    })
    const marked = prefixes.filter(({ isMarked, tokens }) => isMarked && tokens >= LEAST_TOKENS)
    const read = held?.tokens ?? 0
    const renewed = held ? [held, ...marked] : marked
    return {
      read,
      written: (marked.at(-1)?.tokens ?? read) - read,
      commit: () => renewed.forEach(({ key }) => this.#keep(key, now + LIFETIME_MS)),
    }
  }

  /** @param {string} key @param {number} expiry */
  #keep(key, expiry) {
    this.#expiries.delete(key)
    this.#expiries.set(key, expiry)
    if (this.#expiries.size <= MOST_PREFIXES) return
    const [oldest] = this.#expiries.keys()
    this.#expiries.delete(oldest)
  }
}

exports.PromptCache = PromptCache
