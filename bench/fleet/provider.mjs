// The provider's process.
import { startMockProvider } from '../../js/testing/index.mjs'

/** @type {import('../../js/testing/index.js').MockProvider} */
let mock

export async function listen() {
  // A token that ends in a time is good until then.
  const acceptsKey = (/** @type {string} */ key) => Number(key.split('until-')[1] ?? Infinity) > Date.now()
  mock = await startMockProvider({ record: false, acceptsKey })
  return mock.endpoint
}

/** @param {import('../../js/testing/index.js').Behaviour} behaviour */
export const set = (behaviour) => mock.set(behaviour)

export const stats = () => mock.stats

/** More providers in this process. @param {import('../../js/testing/index.js').Behaviour[]} behaviours */
export async function listenAs(behaviours) {
  const mocks = await Promise.all(behaviours.map((behaviour) => startMockProvider({ ...behaviour, record: false })))
  return mocks.map(({ endpoint }) => endpoint)
}
