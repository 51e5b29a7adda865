// The provider's process.
import { startMockProvider } from '../../js/testing/index.mjs'

/** @type {import('../../js/testing/index.js').MockProvider} */
let mock

export async function listen() {
  mock = await startMockProvider({ record: false })
  return mock.endpoint
}

/** @param {import('../../js/testing/index.js').Behaviour} behaviour */
export const set = (behaviour) => mock.set(behaviour)

export const stats = () => mock.stats
