// That time is linear in a stream's length: CPU time per KB, for a stream and for one 16 times as long.
import assert from 'node:assert/strict'
import { clients } from '../lib/clients.mjs'
import { startCpuClock } from '../lib/measure.mjs'

/** @import { ReplyOptions } from '../../js/testing/index.js' */
/** @import { Case } from './index.mjs' */

const GROWTH = 16
/** A longer text fits the processor's caches less well. Quadratic time would come near GROWTH. */
const MOST_RATIO = 1.5
const WORD = ' seventh'
const PIECE_BYTES = 64

/** @param {string} content */
function* inPieces(content) {
  const event = `data: ${JSON.stringify({ choices: [{ index: 0, delta: { content }, finish_reason: 'stop' }] })}\n\n`
  for (let at = 0; at < event.length; at += PIECE_BYTES) yield event.slice(at, at + PIECE_BYTES)
}

/**
 * @param {string} about
 * @param {number} shortKB Of text.
 * @param {(words: number) => ReplyOptions} replyOf
 * @returns {Case}
 */
function lengthCase(about, shortKB, replyOf) {
  const [short, long] = [shortKB, GROWTH * shortKB].map((size) => `breakwater:${size}`)
  return {
    about: `${about}, with ${shortKB} and ${GROWTH * shortKB} KB of text: CPU time per KB`,
    mocks: [{ reply: ({ prompt }) => replyOf(Number(prompt)) }],
    entrants: [long, short],
    baseline: short,
    async prepare({ client, endpoints, size }) {
      const { stream } = await clients[client](endpoints)
      assert(stream)
      const words = (size * 1024) / WORD.length
      const expected = WORD.repeat(words)
      return async (ms) => {
        const readCpu = startCpuClock()
        let streams = 0
        for (const end = performance.now() + ms; performance.now() < end; streams++) {
          let at = 0
          for await (const chunk of await stream({ messages: [{ role: 'user', content: String(words) }] })) {
            const text = chunk.choices[0]?.delta.content ?? ''
            assert(text === expected.slice(at, (at += text.length)))
          }
          assert.equal(at, expected.length)
        }
        return readCpu(streams * size)
      }
    },
    targets: [{ figure: 'cpuUs', of: long, over: short, max: MOST_RATIO }],
  }
}

/** @type {Record<string, Case>} */
export const lengthCases = {
  'long-stream': lengthCase('A chunk for each word', 32, (words) => ({ chunks: Array(words).fill(WORD) })),
  'huge-event': lengthCase(`One event in pieces of ${PIECE_BYTES} bytes`, 512, (words) => ({
    raw: inPieces(WORD.repeat(words)),
  })),
}
