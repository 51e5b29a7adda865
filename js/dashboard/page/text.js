// Numbers and events in words.
/* exported count, duration, money, clock, percent, describeEvent */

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

/** Rounded down, so that one lost call in a million is not 100%. @param {number} part @param {number} whole */
const percent = (part, whole) => (whole > 0 ? `${Math.floor((part / whole) * 1000) / 10}%` : '–')

/** @type {Record<string, string>} */
const CAUSES = {
  EINVALID: 'invalid call',
  EBADREQUEST: 'bad request',
  ECONTEXT: 'prompt too long',
  EFILTERED: 'content filter',
  EAUTH: 'key refused',
  ERATELIMIT: 'rate limit',
  EQUOTA: 'no credit',
  EUPSTREAM: 'server error',
  ENETWORK: 'network error',
  ETIMEDOUT: 'timeout',
  ESTREAM: 'stream cut',
  EOPENBREAKER: 'circuit open',
  EQUEUEFULL: 'queue full',
}

/** @param {EventLine} line @param {Provider[]} providers @returns {[Tone, string]} */
function describeEvent({ name, provider, to, cause, status }, providers) {
  const [who, other] = [provider, to].map((index) => (index === null ? '' : providers[index].name))
  const at = who && ` at ${who}`
  /** @type {Record<string, [Tone, string]>} */
  const lines = {
    open: ['bad', `Circuit of ${who} opened`],
    stillOpen: ['bad', `${who} is still down`],
    close: ['good', `Circuit of ${who} closed`],
    unhealthy: ['bad', `${who} is unhealthy`],
    degraded: ['warn', `${who} is degraded`],
    alert: ['warn', 'Alert raised'],
    rateLimit: ['warn', `429 from ${who}`],
    retry: ['idle', `Retry${at}`],
    failover: ['idle', `Failover from ${who} to ${other}`],
    cache: ['warn', 'Answered from the cache'],
    fallback: ['warn', 'Answered by the fallback'],
    failure: ['bad', `Call failed${at}`],
    rejected: ['bad', `Call turned away${at}`],
  }
  const [tone, text] = lines[name]
  return [tone, cause ? `${text}: ${CAUSES[cause] ?? cause}${status ? ` (${status})` : ''}` : text]
}
