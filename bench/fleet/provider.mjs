// The provider's process.
import { startMockProvider } from '../../testing/index.mjs'

/** @type {import('../../testing/index.js').MockProvider} */
let mock

export async function listen() {
  mock = await startMockProvider({ record: false })
  return mock.endpoint
}

/** @param {import('../../testing/index.js').Behaviour} behaviour */
export const set = (behaviour) => mock.set(behaviour)

export const stats = () => mock.stats
