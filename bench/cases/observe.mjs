// What it costs to watch a client.
import assert from 'node:assert/strict'
import { HIGH_LIMITS } from '../lib/measure.mjs'
import { makePrompt, requestFor } from '../lib/prompts.mjs'
import { median, percentile } from '../lib/report.mjs'
import { growth, NOISE_MB } from './memory.mjs'
import { loadSubject } from '../lib/subject.mjs'

/** @type {Record<string, import('./index.mjs').Case>} */
export const observeCases = {
  scrape: {
    about: 'toPrometheus() for a client with four providers that have all answered',
    mocks: Array.from({ length: 4 }, (_, index) => ({ model: `model-${index}`, limits: HIGH_LIMITS })),
    entrants: ['breakwater'],
    async prepare({ endpoints }) {
      const { ProtectedClient } = await loadSubject()
      const providers = endpoints.map((endpoint) => ({ ...endpoint, price: { input: 1, output: 4 } }))
      const client = new ProtectedClient({ providers })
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

  watched: {
    about: 'Memory of a scraped client with a dashboard, while one call in ten fails and each has its own tag',
    mocks: [{ limits: HIGH_LIMITS, outage: { status: 500, every: 10 } }],
    entrants: ['breakwater'],
    once: true,
    async prepare({ endpoints: [endpoint], quick }) {
      const { ProtectedClient } = await loadSubject()
      const client = new ProtectedClient({ ...endpoint, maxRetries: 0, circuitBreaker: false, fallback: 'Sorry' })
      const request = requestFor(makePrompt(0, 300))
      const series = () => client.monitor.toPrometheus().split('\n').length
      client.dashboard()
      client.monitor.recordRequest(1, true)
      await client.chatCompletion(request)
      return async () => {
        const before = series()
        let calls = 0
        const figures = await growth(quick ? 50_000 : 1_000_000, async () => {
          await client.chatCompletion(request, { tag: `call-${calls++}` })
          // A latency from 1 ms to an hour, so that the percentiles' whole range is in use.
          client.monitor.recordRequest(3_600_000 ** ((calls % 1009) / 1008), true)
          if (calls % 100 === 0) series()
        })
        return { ...figures, newSeries: series() - before }
      }
    },
    targets: [
      { figure: 'growthMB', max: NOISE_MB },
      { figure: 'newSeries', max: 0 },
    ],
  },
}
