// All calls of a process share the engine's thread and JavaScript's. Heavy ones must not stop a stream beside them.
import assert from 'node:assert/strict'
import { setImmediate, setTimeout as sleep } from 'node:timers/promises'
import { HIGH_LIMITS, now } from '../lib/measure.mjs'
import { makePrompt, requestFor, verify } from '../lib/prompts.mjs'
import { loadSubject } from '../lib/subject.mjs'

/** @import { ChatRequest, ClientOptions, ProtectedClient } from '../../index.js' */
/** @import { Case } from './index.mjs' */

/** @typedef {(client: ProtectedClient, quick: boolean) => Promise<() => Promise<unknown>>} Load Sets up, untimed. */

const CHUNK_DELAY = 5
const question = makePrompt(0, 300)

function* endlessStamps() {
  for (;;) yield String(now())
}

/**
 * The most by which a gap between two chunks was longer for the reader than for the provider, while `load` ran.
 * @param {ProtectedClient} client
 * @param {() => Promise<unknown>} load
 */
async function mostAddedGap(client, load) {
  const stream = await client.chatCompletion({ ...requestFor(question), stream: true })
  let endedAt = Infinity
  // The pause lets the reader take its first chunks undisturbed.
  const loaded = sleep(20 * CHUNK_DELAY).then(load)
  void loaded.catch(() => {}).then(() => (endedAt = now()))
  let most = 0
  let lastDelay = Infinity
  for await (const chunk of stream) {
    const sentAt = Number(chunk.choices[0]?.delta.content || NaN)
    if (Number.isNaN(sentAt)) continue
    const delay = now() - sentAt
    most = Math.max(most, delay - lastDelay)
    lastDelay = delay
    if (sentAt > endedAt) break
  }
  await loaded
  return most
}

/**
 * @param {string} about
 * @param {ClientOptions} options Of the client that takes the load.
 * @param {Load} setUp
 * @returns {Case}
 */
const stallCase = (about, options, setUp) => ({
  about: `A stream with chunks ${CHUNK_DELAY} ms apart, beside ${about}`,
  mocks: [{ chunkDelay: CHUNK_DELAY, reply: () => ({ chunks: endlessStamps() }) }, { limits: HIGH_LIMITS }],
  mocksApart: true,
  entrants: ['breakwater'],
  once: true,
  async prepare({ endpoints, quick }) {
    const { ProtectedClient } = await loadSubject()
    const reader = new ProtectedClient(endpoints[0])
    const load = await setUp(new ProtectedClient({ ...endpoints[1], ...options }), quick)
    return async () => {
      const idleGapMs = await mostAddedGap(reader, () => sleep(1000))
      const start = now()
      return { addedGapMs: await mostAddedGap(reader, load), idleGapMs, seconds: (now() - start) / 1000 }
    }
  },
  targets: [{ figure: 'addedGapMs', max: 50 }],
})

/**
 * Conversations that arrive as they would at a server: each in a turn of the event loop, none waiting for another.
 * @param {{ calls: number, turns: number, bytes: number }} size `bytes` is of each turn.
 * @param {(meta: import('../../index.js').Meta) => void} [check]
 * @returns {Load}
 */
const conversations =
  ({ calls, turns, bytes }, check) =>
  async (client) => {
    /** @type {ChatRequest['messages']} */
    const earlier = Array.from({ length: turns }, (_, turn) => ({
      role: turn % 2 ? 'assistant' : 'user',
      content: makePrompt(turn, bytes).text,
    }))
    const request = { messages: [...earlier, ...requestFor(question).messages] }
    return async () => {
      const answers = []
      while (answers.length < calls) {
        answers.push(client.chatCompletion(request))
        await setImmediate()
      }
      for (const completion of await Promise.all(answers)) {
        verify(completion, question)
        check?.(completion.meta)
      }
    }
  }

/** @type {Load} */
async function waitersAtAnOpenCircuit(client, quick) {
  const count = quick ? 10_000 : 100_000
  let answered = 0
  client.openCircuit()
  const calls = Array.from({ length: count }, () =>
    client.chatCompletion(requestFor(question)).then((completion) => (verify(completion, question), answered++)),
  )
  const all = Promise.all(calls)
  while (client.getStatus().stats.fires < count) await Promise.race([all, sleep(10)])
  assert.equal(answered, 0)
  return () => (client.closeCircuit(), all)
}

/** @type {Record<string, Case>} */
export const stallCases = {
  'stall-truncate': stallCase(
    '200 prompts of 400 KB that are cut to fit',
    { truncate: true, contextWindow: 32_000 },
    conversations({ calls: 200, turns: 400, bytes: 1000 }, ({ truncated }) => assert(truncated)),
  ),
  'stall-claude': stallCase(
    '8 conversations of 50,000 turns that are translated for Anthropic',
    { api: 'anthropic' },
    conversations({ calls: 8, turns: 50_000, bytes: 100 }),
  ),
  'stall-circuit': stallCase(
    'a circuit that closes on 100,000 waiting calls',
    { whenOpen: 'wait' },
    waitersAtAnOpenCircuit,
  ),
}
