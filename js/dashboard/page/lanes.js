// A provider's models. Each has its own limit, queue and circuit.
/* exported laneTable, limitsInWords */

const MOST_LANES = 8

/** @param {Lane['limits']} limits */
function limitsInWords({ rpm, tpm, maxConcurrent }) {
  const known = [rpm && `${count(rpm)} rpm`, tpm && `${count(tpm)} tpm`, maxConcurrent && `${count(maxConcurrent)} at once`]
  return known.filter(Boolean).join(', ')
}

/** @param {Provider} provider @param {Columns} columns @param {number} now */
function laneTable({ lanes, queued }, columns, now) {
  // Of a single model with no queue, the figures say all. The minute keeps the table from coming and going.
  const hasQueue = queued + sum(columns, 60, 'queued') > 0
  if (lanes.length < (hasQueue ? 1 : 2)) return []
  const rows = lanes.map((lane) => laneRow(lane, now))
  // The server lists them by their last use, which would make the rows jump.
  rows.sort((a, b) => Number(Boolean(b.tone)) - Number(Boolean(a.tone)) || a.cells[0].localeCompare(b.cells[0]))
  const headings = ['Model', 'Limit', 'In queue', 'In flight', 'Held by', 'Expected wait']
  const more = rows.length > MOST_LANES ? [element('p', {}, `and ${rows.length - MOST_LANES} more`)] : []
  return [table(headings, rows.slice(0, MOST_LANES)), ...more]
}

/** @param {Lane} lane @param {number} now @returns {Row} */
function laneRow(lane, now) {
  const { model = 'other', state, limits, queued, inFlight, waitingFor, expectedWait } = lane
  const pause = pauseOf(lane, now)
  const reason = state === 'open' ? 'circuit' : pause > 0 ? 'pause' : waitingFor
  const wait = state === 'open' ? '–' : duration(Math.max(expectedWait, pause))
  return {
    cells: [clipped(model), limitsInWords(limits) || 'not known', count(queued), count(inFlight), reason ? WAITS[reason] : '–', wait],
    tone: state === 'open' ? 'bad' : reason && 'warn',
  }
}
