// The table of cases. To add one, add an entry to one of these files.
import { cpuCases } from './cpu.mjs'
import { latencyCases } from './latency.mjs'
import { lengthCases } from './length.mjs'
import { memoryCases } from './memory.mjs'
import { observeCases } from './observe.mjs'
import { stallCases } from './stalls.mjs'
import { formatCases } from './sweep/formats.mjs'
import { sweepCases } from './sweep/index.mjs'

/** @import { MockOptions } from '../../js/testing/index.js' */
/** @import { Endpoint } from '../lib/clients.mjs' */
/** @import { Figures } from '../lib/report.mjs' */

/**
 * @typedef {object} Case
 * @property {string} about
 * @property {MockOptions[]} mocks Started in one process, which all entrants call.
 * @property {boolean} [mocksApart] A process for each, where a busy one must not delay another.
 * @property {string[]} entrants One process each. A client's name, and after a colon a number for `prepare`.
 * @property {string} [baseline] The entrant that the others' CPU time is shown as a share of.
 * @property {boolean} [once] One round and no warm-up.
 * @property {(entrant: Entrant) => Promise<Round>} prepare Runs in the entrant's process.
 * @property {Target[]} targets
 *
 * @typedef {{ client: string, size: number, endpoints: Endpoint[], quick: boolean }} Entrant
 *
 * @typedef {(ms: number) => Promise<Figures>} Round Measures for about that long, and throws on a wrong answer.
 *
 * @typedef {object} Target
 * @property {string} figure
 * @property {string} [of] Default: breakwater.
 * @property {string} [over] The figure is divided by this entrant's.
 * @property {string} [minus] This entrant's figure is subtracted.
 * @property {number} [min]
 * @property {number} [max]
 */

const usualCases = { ...cpuCases, ...latencyCases, ...lengthCases, ...memoryCases, ...observeCases, ...stallCases }

/** @type {Record<string, Case>} */
export const cases = { ...usualCases, ...sweepCases }

/** Names that stand for several cases. @type {Record<string, string[]>} */
export const groups = {
  usual: Object.keys(usualCases),
  sweep: Object.keys(sweepCases),
  formats: Object.keys(formatCases),
  stalls: Object.keys(stallCases),
}
