// Time added to a call or a chunk, as the difference from bare undici.
import assert from 'node:assert/strict'
import { setTimeout as sleep } from 'node:timers/promises'
import { clients } from '../lib/clients.mjs'
import { HIGH_LIMITS, keepInFlight, MB, now, peakMemory, startCpuClock } from '../lib/measure.mjs'
import { makePrompt, requestFor, verify } from '../lib/prompts.mjs'
import { median, percentile } from '../lib/report.mjs'

/** @import { Client } from '../lib/clients.mjs' */
/** @import { Case } from './index.mjs' */

const prompt = makePrompt(0, 300)
const OPEN_STREAMS = 2000

/** @param {number[]} times */
const summarise = (times) => ({ medianMs: median(times), p99Ms: percentile(times, 99) })

/**
 * Times the calls that the last provider answers, one at a time.
 * @type {Case['prepare']}
 */
async function loneCalls({ client, endpoints }) {
  const { chat } = await clients[client](endpoints)
  return async (ms) => {
    const times = []
    for (const end = now() + ms; now() < end;) {
      // Lets every thread go to sleep, so that the time to wake them is counted.
      await sleep(2)
      const start = now()
      const completion = await chat(requestFor(prompt))
      if (completion.model === endpoints.at(-1)?.model) times.push(now() - start)
      verify(completion, prompt)
    }
    assert(times.length, 'No call reached the last provider')
    return summarise(times)
  }
}

/**
 * A stream in which each chunk holds the time when it was sent.
 * @param {number} count
 * @param {number} chunkDelay
 */
function stampedStream(count, chunkDelay) {
  function* stamps() {
    for (let sent = 0; sent < count; sent++) yield String(now())
  }
  return {
    mock: { limits: HIGH_LIMITS, chunkDelay, reply: () => ({ chunks: stamps() }) },
    /**
     * @param {Client} client
     * @param {number[]} delays Gets each chunk's time on the way.
     * @param {() => void} [onOpen]
     */
    async read({ stream }, delays, onOpen) {
      assert(stream)
      let received = 0
      for await (const chunk of await stream(requestFor(prompt))) {
        const stamp = chunk.choices[0]?.delta.content
        if (!stamp) continue
        delays.push(now() - Number(stamp))
        if (++received === 1) onOpen?.()
      }
      assert.equal(received, count)
    },
  }
}

const spaced = stampedStream(25, 10)
const slow = stampedStream(30, 200)

/** @type {Record<string, Case>} */
export const latencyCases = {
  lone: {
    about: 'One call at a time, on an idle process',
    mocks: [{ limits: HIGH_LIMITS }],
    entrants: ['breakwater', 'undici', 'opossum+axios', 'openai'],
    prepare: loneCalls,
    targets: [{ figure: 'medianMs', minus: 'undici', max: 1 }],
  },

  key: {
    about: 'One call at a time, with an async function as the key',
    mocks: [{ limits: HIGH_LIMITS }],
    entrants: ['breakwater+key', 'breakwater'],
    prepare: loneCalls,
    targets: [{ figure: 'medianMs', of: 'breakwater+key', minus: 'breakwater', max: 0.1 }],
  },

  failover: {
    about: 'A 503 from one provider and the answer from the next, beside the same two requests made by hand',
    mocks: [{ model: 'first', outage: { status: 503, every: 10 } }, { model: 'second' }],
    entrants: ['breakwater', 'undici'],
    prepare: loneCalls,
    targets: [{ figure: 'medianMs', minus: 'undici', max: 5 }],
  },

  chunks: {
    about: "From the provider's write to the caller's loop, for chunks 10 ms apart",
    mocks: [spaced.mock],
    entrants: ['breakwater', 'undici', 'openai'],
    async prepare({ client, endpoints }) {
      const reader = await clients[client](endpoints)
      return async (ms) => {
        /** @type {number[]} */
        const delays = []
        for (const end = now() + ms; now() < end;) await spaced.read(reader, delays)
        return summarise(delays)
      }
    },
    targets: [{ figure: 'medianMs', minus: 'undici', max: 1 }],
  },

  'open-streams': {
    about: '2,000 streams at once, each of 30 chunks 200 ms apart: delay and CPU time per chunk',
    mocks: [slow.mock],
    entrants: ['breakwater', 'openai'],
    baseline: 'openai',
    once: true,
    async prepare({ client, endpoints }) {
      const reader = await clients[client](endpoints)
      return async () => {
        /** @type {number[]} */
        const delays = []
        let open = 0
        let mostOpen = 0
        const readCpu = startCpuClock()
        await keepInFlight(
          OPEN_STREAMS,
          (started) => started < OPEN_STREAMS,
          async () => {
            await slow.read(reader, delays, () => (mostOpen = Math.max(mostOpen, ++open)))
            open--
          },
        )

        return { ...readCpu(delays.length), ...summarise(delays), mostOpen, peakMB: peakMemory() / MB }
      }
    },
    targets: [{ figure: 'mostOpen', min: OPEN_STREAMS }],
  },
}
