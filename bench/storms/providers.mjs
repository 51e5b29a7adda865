// The providers' process in a storm: plays its events, and reports what arrived.
import { startMockProvider } from '../../js/testing/index.mjs'
import { storms } from './scenarios.mjs'

/** @import { MockProvider } from '../../js/testing/index.js' */
/** @import { Scale, Storm } from './scenarios.mjs' */

/** @type {Storm} */
let storm
/** @type {MockProvider[]} */
let mocks
let start = 0

/**
 * @param {string} name
 * @param {Scale} scale
 */
export async function listen(name, scale) {
  storm = storms(scale)[name]
  mocks = await Promise.all(storm.providers.map((_, i) => startMockProvider({ model: `model-${i}`, record: Infinity })))
  return mocks.map(({ endpoint }) => endpoint)
}

/** Starts the clock. Limits are set only now, so that nothing refills while the client loads. */
export function begin() {
  const { providers, outage, change } = storm
  start = performance.now()
  mocks.forEach((mock, index) => mock.set(providers[index]))
  if (change) {
    const { at, ...behaviour } = change
    setTimeout(() => mocks[0].set(behaviour), at)
  }
  if (outage) setTimeout(() => mocks[0].set({ outage: outage.reply }), outage.from)
  if (outage?.to) setTimeout(() => mocks[0].set({ outage: undefined }), outage.to)
}

export function report() {
  const sends = mocks.flatMap(({ requests }, provider) =>
    requests.map(({ at, status }) => ({ provider, ms: at - start, status })),
  )
  return { stats: mocks.map(({ stats }) => stats), sends }
}
