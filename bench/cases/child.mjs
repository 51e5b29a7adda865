// What run.mjs asks of its child processes: to be a case's mocks, or one of its entrants.
import { startMockProvider } from '../../js/testing/index.mjs'
import { cases } from './index.mjs'

export { useCheckout } from '../lib/subject.mjs'

/** @type {import('./index.mjs').Round} */
export let round

/** @param {string} name @param {number} index */
export async function startMock(name, index) {
  return (await startMockProvider({ record: false, ...cases[name].mocks[index] })).endpoint
}

/**
 * @param {string} name
 * @param {import('./index.mjs').Entrant} entrant
 */
export async function prepare(name, entrant) {
  round = await cases[name].prepare(entrant)
}
