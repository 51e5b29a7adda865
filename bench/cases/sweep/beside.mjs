/** @import { Case } from '../index.mjs' */

/**
 * No peer may take less CPU time, over all threads or on the JavaScript thread.
 * @param {string[]} peers The one that is hardest to beat comes first.
 * @returns {Pick<Case, 'entrants' | 'baseline' | 'targets'>}
 */
export const beside = (peers) => ({
  entrants: ['breakwater', ...peers],
  baseline: peers[0],
  targets: peers.flatMap((over) => ['cpuUs', 'jsThreadUs'].map((figure) => ({ figure, over, max: 1 }))),
})
