// Memory: what a waiting call costs, and that nothing grows with the calls, clients or items that are done with.
import assert from 'node:assert/strict'
import { setTimeout as sleep } from 'node:timers/promises'
import { clients } from '../lib/clients.mjs'
import { heldMemory, HIGH_LIMITS, keepInFlight, MB, peakMemory } from '../lib/measure.mjs'
import { makePrompt, requestFor, verify } from '../lib/prompts.mjs'
import { loadSubject } from '../lib/subject.mjs'

/** @import { MockRequest } from '../../js/testing/index.js' */
/** @import { Case } from './index.mjs' */

const prompt = makePrompt(0, 300)
// What two readings of the same process can differ by, as the allocator keeps or returns pages.
export const NOISE_MB = 5
const NOISE_SHARE = 1.1

/**
 * Compares memory after 30% of the calls, when pools and bounded tables are full, with memory after all of them.
 * @param {number} calls
 * @param {() => Promise<void>} call
 */
export async function growth(calls, call) {
  await keepInFlight(64, (started) => started < 0.3 * calls, call)
  const early = await heldMemory()
  await keepInFlight(64, (started) => started < 0.7 * calls, call)
  const late = await heldMemory()
  return { calls, earlyMB: early / MB, lateMB: late / MB, growthMB: (late - early) / MB }
}

/** Answers 503 for 2 s from when it first sees item 2,000 of a batch. */
function outageInEachBatch() {
  const seen = new Set()
  let downUntil = 0
  return (/** @type {MockRequest} */ { prompt, at }) => {
    if (prompt.startsWith('2000 of ') && !seen.has(prompt)) {
      seen.add(prompt)
      downUntil = at + 2000
    }
    return at < downUntil ? 503 : undefined
  }
}

/** @type {Record<string, Case>} */
export const memoryCases = {
  waiting: {
    about: 'Bytes for each call that waits in the queue, beyond its body',
    mocks: [{ outage: { fault: 'hang' } }],
    entrants: ['breakwater:10000', 'breakwater:100000'],
    once: true,
    async prepare({ endpoints: [endpoint], size }) {
      const { ProtectedClient } = await loadSubject()
      const client = new ProtectedClient({ ...endpoint, limits: { maxConcurrent: 1 } })
      const status = () => client.getStatus().providers[0]
      const body = JSON.stringify({ model: endpoint.model, ...requestFor(prompt) })
      return async () => {
        // The first call takes the only slot.
        const calls = [client.chatCompletion(requestFor(prompt))]
        while (!status().inFlight) await sleep(10)
        // Compiled code is paid for once, by these, which leave too little behind for the others to reuse.
        for (let round = 0; round < 300; round++) {
          const options = { signal: AbortSignal.timeout(1) }
          await Promise.allSettled(Array.from({ length: 32 }, () => client.chatCompletion(requestFor(prompt), options)))
        }
        while (status().queued > 0) await sleep(10)
        const before = await heldMemory()
        while (calls.length <= size) calls.push(client.chatCompletion(requestFor(prompt)))
        while (status().queued < size) await sleep(10)
        return { waiting: status().queued, bytesEach: ((await heldMemory()) - before) / size - body.length }
      }
    },
    targets: [
      { figure: 'bytesEach', of: 'breakwater:10000', max: 2000 },
      { figure: 'bytesEach', of: 'breakwater:100000', max: 2000 },
    ],
  },

  million: {
    about: 'Memory over a million calls',
    mocks: [{ limits: HIGH_LIMITS }],
    entrants: ['breakwater'],
    once: true,
    async prepare({ client, endpoints, quick }) {
      const { chat } = await clients[client](endpoints)
      return () => growth(quick ? 50_000 : 1_000_000, async () => verify(await chat(requestFor(prompt)), prompt))
    },
    targets: [{ figure: 'growthMB', max: NOISE_MB }],
  },

  dropped: {
    about: 'Memory over 100,000 clients, each with its own key, dropped after one call',
    mocks: [{ limits: HIGH_LIMITS }],
    entrants: ['breakwater'],
    once: true,
    async prepare({ client, endpoints: [endpoint], quick }) {
      let tenant = 0
      return () =>
        growth(quick ? 40_000 : 100_000, async () => {
          const { chat } = await clients[client]([{ ...endpoint, apiKey: `tenant-${tenant++}` }])
          verify(await chat(requestFor(prompt)), prompt)
        })
    },
    targets: [{ figure: 'growthMB', max: NOISE_MB }],
  },

  batch: {
    about: 'A batch through a limit of 5,000 a second and an outage of 2 s',
    mocks: [{ latency: 20, limits: { rpm: 300_000, burst: 5000 }, reply: outageInEachBatch() }],
    entrants: ['breakwater:50000', 'breakwater:500000'],
    once: true,
    async prepare({ endpoints: [endpoint], size, quick }) {
      const { ProtectedClient } = await loadSubject()
      const total = quick ? size / 10 : size
      function* items() {
        for (let index = 0; index < total; index++) yield makePrompt(`${index} of ${total}`, 300)
      }
      return async () => {
        const start = performance.now()
        const answered = new Uint8Array(total)
        let held = 0
        for await (const result of new ProtectedClient(endpoint).batch(items(), { request: requestFor })) {
          if (result.error) continue
          verify(result.response, result.item)
          assert.equal(answered[result.index]++, 0, 'An item came twice')
          if (result.index % (total / 5) === total / 10) held = Math.max(held, await heldMemory())
        }
        const lost = answered.reduce((left, seen) => left - seen, total)
        const seconds = (performance.now() - start) / 1000
        return { items: total, lost, seconds, heldMB: held / MB, peakMB: peakMemory() / MB }
      }
    },
    targets: [
      { figure: 'lost', of: 'breakwater:50000', max: 0 },
      { figure: 'lost', of: 'breakwater:500000', max: 0 },
      { figure: 'heldMB', of: 'breakwater:500000', over: 'breakwater:50000', max: NOISE_SHARE },
      { figure: 'peakMB', of: 'breakwater:500000', over: 'breakwater:50000', max: NOISE_SHARE },
    ],
  },
}
