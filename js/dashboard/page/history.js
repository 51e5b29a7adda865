// Reads the server's samples, one a second.
/* exported LATELY, sum, perSecond, meanTime, endedCalls, streamsAt, runningCalls */

/** What "now" means: long enough that a rush between two looks is not missed. */
const LATELY = 10

/** @param {Columns} columns @param {number} seconds @param {string[]} names */
function sum(columns, seconds, ...names) {
  const values = names.flatMap((name) => columns[name]?.slice(-seconds) ?? [])
  return values.reduce((/** @type {number} */ all, one) => all + (one ?? 0), 0)
}

/** @param {Columns} columns @param {number} seconds @param {string[]} names */
function perSecond(columns, seconds, ...names) {
  return sum(columns, seconds, ...names) / Math.min(seconds, columns.answered?.length || 1)
}

/**
 * Each second weighs as much as it has answers.
 * @param {Columns} columns @param {number} seconds @param {string} name
 */
function meanTime(columns, seconds, name) {
  const answers = columns.answered?.slice(-seconds) ?? []
  const weighed = columns[name]?.slice(-seconds).map((millis, index) => (millis ?? 0) * (answers[index] ?? 0))
  const total = sum(columns, seconds, 'answered')
  return total > 0 ? duration(sum({ weighed }, seconds, 'weighed') / total) : '–'
}

/** @param {Snapshot} snapshot @param {number} seconds */
function endedCalls({ history: { calls } }, seconds) {
  const of = (/** @type {string} */ name) => sum(calls, seconds, name)
  return {
    answered: of('answered'),
    stoodIn: of('stoodIn'),
    failed: of('failed'),
    turnedAway: of('turnedAway'),
    invalid: of('invalid'),
    aborted: of('aborted'),
  }
}

/** @param {Provider} provider @param {Columns} columns */
const streamsAt = ({ inFlight }, columns) => Math.min(inFlight, sum(columns, 1, 'streaming'))

/** @param {Snapshot} snapshot */
function runningCalls({ status: { providers }, history }) {
  const running = { queued: 0, inFlight: 0, streaming: 0 }
  for (const [index, provider] of providers.entries()) {
    running.queued += provider.queued
    running.inFlight += provider.inFlight
    running.streaming += streamsAt(provider, history.providers[index])
  }
  return running
}
