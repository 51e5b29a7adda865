// What it costs to watch a client.
import assert from 'node:assert/strict'
import { HIGH_LIMITS } from '../lib/measure.mjs'
import { makePrompt, requestFor } from '../lib/prompts.mjs'
import { median, percentile } from '../lib/report.mjs'

/** @type {Record<string, import('./index.mjs').Case>} */
export const observeCases = {
  scrape: {
    about: 'toPrometheus() for a client with four providers that have all answered',
    mocks: Array.from({ length: 4 }, (_, index) => ({ model: `model-${index}`, limits: HIGH_LIMITS })),
    entrants: ['breakwater'],
    async prepare({ endpoints }) {
      const { ProtectedClient } = await import('../../index.mjs')
      const client = new ProtectedClient({ providers: endpoints.map((it) => ({ ...it, price: { input: 1, output: 4 } })) })
      for (const { model } of endpoints) await client.chatCompletion({ ...requestFor(makePrompt(0, 300)), model })
      assert.equal(client.monitor.toPrometheus().match(/outcome="success"} 1$/gm)?.length, endpoints.length)
      return async (ms) => {
        const times = []
        for (const end = performance.now() + ms; performance.now() < end; ) {
          const start = performance.now()
          client.monitor.toPrometheus()
          times.push(performance.now() - start)
        }
        return { medianMs: median(times), p99Ms: percentile(times, 99) }
      }
    },
    targets: [{ figure: 'medianMs', max: 2 }],
  },
}
