// What run.mjs asks of its child processes: to be a case's mocks, or one of its entrants.
import { startMockProvider } from '../../js/testing/index.mjs'
import { cases } from './index.mjs'

/** @type {import('./index.mjs').Round} */
export let round

/** @param {string} name */
export async function startMocks(name) {
  const mocks = await Promise.all(cases[name].mocks.map((options) => startMockProvider({ record: false, ...options })))
  return mocks.map(({ endpoint }) => endpoint)
}

/**
 * @param {string} name
 * @param {import('./index.mjs').Entrant} entrant
 */
export async function prepare(name, entrant) {
  round = await cases[name].prepare(entrant)
}
