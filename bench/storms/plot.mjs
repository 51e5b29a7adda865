// Draws each client's requests and 429s over time. No background, and colours that read on light and dark pages.
import * as Plot from '@observablehq/plot'
import { parseHTML } from 'linkedom'
import { format } from '../lib/report.mjs'

/** @import { Run } from './run.mjs' */

const BIN_SECONDS = 0.25
const INK = '#768390'
const SENT = '#3987e5'
const REFUSED = '#e8590c'
/** @type {Record<string, string>} */
const NAMES = { breakwater: 'llm-breakwater', 'bottleneck+cockatiel': 'bottleneck (told the limit) + cockatiel' }

/** @param {Run} run */
function binsOf({ client, sends }) {
  /** @type {{ client: string, from: number, to: number, sent: number, refused: number }[]} */
  const bins = []
  for (const { ms, status } of sends) {
    const index = Math.floor(ms / 1000 / BIN_SECONDS)
    bins[index] ??= { client, from: index * BIN_SECONDS, to: (index + 1) * BIN_SECONDS, sent: 0, refused: 0 }
    bins[index].sent++
    if (status === 429) bins[index].refused++
  }
  return bins.filter(Boolean)
}

/** @param {Run} run */
function caption({ client, figures, sends }) {
  const refused = sends.filter(({ status }) => status === 429).length
  const result = `${format(figures.answeredPct)}% answered in ${figures.seconds.toFixed(1)} s, 429s: ${format(refused)}`
  return `${NAMES[client] ?? client.replace('+', ' + ')}\n${result}`
}

/**
 * @param {Run[]} runs
 * @returns {string} An SVG file.
 */
export function plot(runs) {
  const bins = runs.flatMap(binsOf)
  const bar = { fy: 'client', x1: 'from', x2: 'to', y1: 0, insetRight: 0.5 }
  /** @type {(text: string, fill: string, dx: number) => Plot.Markish} */
  const key = (text, fill, dx) =>
    Plot.text([text], { fy: () => runs[0].client, frameAnchor: 'top-right', fill, dx, dy: -30, fontWeight: 'bold' })
  const svg = Plot.plot({
    document: parseHTML('<html></html>').document,
    ariaLabel: 'Requests and 429s over time, for each client',
    width: 800,
    height: 80 + 125 * runs.length,
    marginTop: 40,
    marginBottom: 40,
    marginLeft: 50,
    style: { color: INK, fontSize: '13px' },
    x: { label: 'Seconds', labelArrow: false },
    y: {
      type: 'sqrt',
      label: 'Requests per 250 ms (square-root scale)',
      labelArrow: false,
      ticks: [0, 25, 100, 400],
      grid: true,
    },
    fy: { domain: runs.map(({ client }) => client), axis: null, padding: 0.15 },
    marks: [
      Plot.rect(bins, { ...bar, y2: 'sent', fill: SENT }),
      Plot.rect(
        bins.filter(({ refused }) => refused),
        { ...bar, y2: 'refused', fill: REFUSED },
      ),
      Plot.text(runs, { fy: 'client', text: caption, frameAnchor: 'top-right', lineHeight: 1.3, fontWeight: 600 }),
      key('■ sent', SENT, -150),
      key('■ refused with 429', REFUSED, 0),
    ],
  })
  svg.setAttribute('xmlns', 'http://www.w3.org/2000/svg')
  return `${svg.outerHTML}\n`
}
