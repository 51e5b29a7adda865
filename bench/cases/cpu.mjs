// CPU time per call, under steady load.
import assert from 'node:assert/strict'
import { clients } from '../lib/clients.mjs'
import { HIGH_LIMITS, keepInFlight, startCpuClock } from '../lib/measure.mjs'
import { ENGLISH, makePrompt, MULTILINGUAL, requestFor, verify } from '../lib/prompts.mjs'

/** @import { Embeddings } from '../../js/chat.js' */
/** @import { Case, Round } from './index.mjs' */

const IN_FLIGHT = 64
const MOCK = { limits: HIGH_LIMITS }
export const WORDS = Array.from({ length: 100 }, (_, index) => ` word${index}`)
const STREAMING_MOCK = { ...MOCK, reply: { chunks: WORDS } }
const MANY_WORDS = Array(30).fill(WORDS).flat()
const SDKS = ['openai', 'ai', 'langchain']

/**
 * @param {(index: number) => Promise<unknown>} call
 * @param {number} [units] The figures are per unit, for a call that does several.
 * @returns {Round}
 */
export const steadily =
  (call, inFlight = IN_FLIGHT, units = 1) =>
  async (ms) => {
    const start = performance.now()
    let running = true
    setTimeout(() => (running = false), ms)
    const readCpu = startCpuClock()
    const calls = units * (await keepInFlight(inFlight, () => running, call))
    return { ...readCpu(calls), callsPerS: (calls * 1000) / (performance.now() - start) }
  }

/**
 * @param {number} bytes
 * @returns {Case['prepare']}
 */
const chatting =
  (bytes, sentences = ENGLISH) =>
  async ({ client, endpoints, size }) => {
    const { chat } = await clients[client](endpoints.slice(0, size))
    const prompts = Array.from({ length: 2 * IN_FLIGHT }, (_, id) => makePrompt(id, bytes, sentences))
    return steadily(async (index) => {
      const prompt = prompts[index % prompts.length]
      verify(await chat(requestFor(prompt)), prompt)
    })
  }

/**
 * @param {number} bytes
 * @returns {Case['prepare']}
 */
const streaming =
  (bytes, words = WORDS, inFlight = IN_FLIGHT) =>
  async ({ client, endpoints }) => {
    const { stream } = await clients[client](endpoints)
    assert(stream)
    const prompt = makePrompt(0, bytes)
    const expected = words.join('')
    return steadily(async () => {
      let text = ''
      for await (const chunk of await stream(requestFor(prompt))) text += chunk.choices[0]?.delta.content ?? ''
      assert.equal(text, expected)
    }, inFlight)
  }

/**
 * @param {string} about
 * @param {Case['mocks'][0]} mock
 * @param {Case['prepare']} prepare
 * @returns {Case}
 */
const sdkCase = (about, mock, prepare) => ({
  about: `Each SDK behind optionsFor, and on its own fetch: ${about}`,
  mocks: [mock],
  entrants: SDKS.flatMap((sdk) => [`${sdk}+breakwater`, sdk]),
  prepare,
  targets: SDKS.map((sdk) => ({ figure: 'jsThreadUs', of: `${sdk}+breakwater`, over: sdk, max: 1 })),
})

/**
 * @param {string} about
 * @param {Case['prepare']} prepare
 * @param {number} jsThreadShare
 * @returns {Case}
 */
const chatCase = (about, prepare, jsThreadShare) => ({
  about: `${about}, ${IN_FLIGHT} calls in flight`,
  mocks: [MOCK],
  entrants: ['breakwater', 'undici', 'opossum+axios', 'openai'],
  baseline: 'undici',
  prepare,
  targets: [{ figure: 'jsThreadUs', over: 'undici', max: jsThreadShare }],
})

/**
 * @param {string} about
 * @param {{ encoding_format?: 'float' }} fields
 * @returns {Case}
 */
const embeddingsCase = (about, fields) => ({
  about: `100 vectors of 1,536 ${about}, 8 calls in flight`,
  mocks: [MOCK],
  entrants: ['breakwater', 'openai'],
  baseline: 'openai',
  async prepare({ client, endpoints }) {
    const { embeddings } = await clients[client](endpoints)
    assert(embeddings)
    const input = Array.from({ length: 100 }, (_, id) => makePrompt(id, 300).text)
    const response = await fetch(`${endpoints[0].baseURL}/embeddings`, {
      method: 'POST',
      body: JSON.stringify({ input }),
    })
    /** @param {Embeddings} answer */
    const lastValues = ({ data }) => data.map(({ embedding }) => Math.fround(embedding[1535]))
    const expected = lastValues(/** @type {Embeddings} */ (await response.json()))
    return steadily(async () => assert.deepEqual(lastValues(await embeddings({ input, ...fields })), expected), 8)
  },
  targets: [{ figure: 'jsThreadUs', over: 'openai', max: 1 }],
})

/** @type {Record<string, Case>} */
export const cpuCases = {
  small: chatCase('A prompt of 300 bytes', chatting(300), 0.15),
  large: chatCase('A prompt of 100 KB', chatting(100_000), 0.2),
  multilingual: chatCase('A prompt of 100 KB with German, Chinese and emoji', chatting(100_000, MULTILINGUAL), 0.2),

  embeddings: embeddingsCase('in the encoding that the client picks', {}),
  floats: embeddingsCase('asked for as floats', { encoding_format: 'float' }),

  stream: {
    about: `A stream of 100 chunks sent without pause, ${IN_FLIGHT} in flight`,
    mocks: [STREAMING_MOCK],
    entrants: ['breakwater', 'openai'],
    baseline: 'openai',
    prepare: streaming(300),
    targets: [
      { figure: 'cpuUs', over: 'openai', max: 0.4 },
      { figure: 'jsThreadUs', over: 'openai', max: 0.33 },
    ],
  },

  providers: {
    about: 'Four healthy providers beside one',
    mocks: [MOCK, MOCK, MOCK, MOCK],
    entrants: ['breakwater:4', 'breakwater:1'],
    baseline: 'breakwater:1',
    prepare: chatting(300),
    targets: [{ figure: 'cpuUs', of: 'breakwater:4', over: 'breakwater:1', max: 1.1 }],
  },

  sdk: sdkCase('a prompt of 300 bytes', MOCK, chatting(300)),
  'sdk-large': sdkCase('a prompt of 100 KB', MOCK, chatting(100_000)),
  'sdk-stream': sdkCase('a stream of 100 chunks', STREAMING_MOCK, streaming(300)),
  'sdk-stream-large': sdkCase('that stream for a prompt of 100 KB', STREAMING_MOCK, streaming(100_000)),
  'sdk-stream-long': sdkCase(
    'a stream of 3,000 chunks, 4 in flight',
    { ...MOCK, reply: { chunks: MANY_WORDS } },
    streaming(300, MANY_WORDS, 4),
  ),
}
