// Numbers, times and names in words.
/* exported count, duration, money, clock, dayOf, moment, percent, counted, clipped, listed, WAITS */

/** @param {number} value */
const count = (value) =>
  value.toLocaleString('en', value < 100_000 ? { maximumFractionDigits: value < 10 ? 1 : 0 } : { notation: 'compact' })

/** @param {number} millis */
function duration(millis) {
  if (millis < 999.5) return `${count(millis)} ms`
  if (millis < 90_000) return `${count(millis / 1000)} s`
  return millis < 5_400_000 ? `${count(millis / 60_000)} min` : `${count(millis / 3_600_000)} h`
}

/** Prices name no currency. @param {number} value */
function money(value) {
  const cents = { minimumFractionDigits: 2, maximumFractionDigits: 2 }
  return value.toLocaleString('en', value > 0 && value < 0.1 ? { maximumSignificantDigits: 2 } : cents)
}

/** @param {number} time */
const clock = (time) => new Date(time).toLocaleTimeString('en-GB')

/** Empty for today. @param {number} time @param {number} now */
function dayOf(time, now) {
  const isToday = new Date(time).toDateString() === new Date(now).toDateString()
  return isToday ? '' : new Date(time).toLocaleDateString('en-GB', { day: 'numeric', month: 'short' })
}

/** @param {number} time @param {number} now */
const moment = (time, now) => `${dayOf(time, now)} ${clock(time)}`.trim()

/** Rounded down, so that one lost call in a million is not 100%. @param {number} part @param {number} whole */
const percent = (part, whole) => (whole > 0 ? `${Math.floor((part / whole) * 1000) / 10}%` : '–')

/** @param {number} value @param {string} noun */
const counted = (value, noun) => `${count(value)} ${noun}${value === 1 ? '' : 's'}`

/** Models and tenants may be named by an app's own users. @param {string} name */
function clipped(name, most = 60) {
  const letters = Array.from(name.slice(0, 2 * most + 2))
  return letters.length > most ? `${letters.slice(0, most - 1).join('')}…` : name
}

/** Short enough for a phone, however many there are. @param {string[]} names */
function listed(names) {
  const [first, second] = names.map((name) => clipped(name, 40))
  if (names.length > 2) return `${first} and ${names.length - 1} more`
  return names.length === 2 ? `${first} and ${second}` : first
}

/** What holds a call at a provider. @type {Record<WaitReason, string>} */
const WAITS = {
  requests: 'its limit on requests',
  tokens: 'its limit on tokens',
  concurrency: 'its limit on calls at once',
  givenRequests: 'your limits.rpm',
  givenTokens: 'your limits.tpm',
  givenConcurrency: 'your limits.maxConcurrent',
  pause: 'the pause after a 429',
  ramp: 'the slow start',
  circuit: 'the outage',
  backoff: 'the delay before a retry',
  promptCache: 'the prompt cache',
  budget: 'a budget',
}
