// The list of events. Its words are the page's own: the server sends only codes.
/* exported eventItems */

/** @type {Record<string, string>} */
const CAUSES = {
  EINVALID: 'wrong arguments',
  EBADREQUEST: 'bad request',
  ECONTEXT: 'prompt too long',
  EFILTERED: 'content filter',
  EAUTH: 'key refused',
  ERATELIMIT: 'rate limit',
  EQUOTA: 'no credit',
  EBUDGET: 'budget spent',
  EUPSTREAM: 'server error',
  ENETWORK: 'network error',
  ETIMEDOUT: 'timeout',
  ESTREAM: 'stream cut',
  EOPENBREAKER: 'circuit open',
  EQUEUEFULL: 'queue full',
  ESHUTDOWN: 'the client is shut down',
}

/** @param {Snapshot} snapshot */
function eventItems({ history, status, now }) {
  const latestFirst = history.events.toReversed().sort((a, b) => b.last - a.last)
  return latestFirst.map((line) => {
    const [tone, text] = describeEvent(line, status.providers)
    const time = element('time', {}, `${dayOf(line.last, now)}\n${clock(line.last)}`.trim())
    const repeats = element('small', {}, line.count > 1 ? `×${count(line.count)}` : '')
    return toned(element('li', {}, time, element('span', {}, text + causeOf(line)), repeats), tone)
  })
}

/** @param {EventLine} line */
function causeOf({ cause, status, waitedFor }) {
  if (waitedFor && waitedFor !== 'circuit') return `: held by ${WAITS[waitedFor]}`
  if (cause) return `: ${CAUSES[cause] ?? cause}${status ? ` (${status})` : ''}`
  return waitedFor ? ': it is down' : ''
}

/** @param {EventLine} line @param {Provider[]} providers @returns {[Tone, string]} */
function describeEvent({ name, provider, model, to }, providers) {
  const [entry, other] = [provider, to].map((index) => (index === null ? '' : providers[index].name))
  const who = model === null ? entry : `${clipped(model)} at ${entry}`
  const at = who && ` at ${who}`
  /** @type {Record<string, [Tone, string]>} */
  const lines = {
    open: ['bad', `Circuit of ${who} opened`],
    stillOpen: ['bad', `${who} is still down`],
    close: ['good', `Circuit of ${who} closed`],
    unhealthy: ['bad', `${who} is unhealthy`],
    degraded: ['warn', `${who} is degraded`],
    healthy: ['good', `${who} is healthy again`],
    alert: ['warn', 'Alert raised'],
    redisDown: ['warn', 'Redis is not connected'],
    redisUp: ['good', 'Redis is connected'],
    rateLimit: ['warn', `429 from ${who}`],
    retry: ['idle', `Retry${at}`],
    failover: ['idle', `Failover from ${who} to ${other}`],
    cache: ['warn', 'Answered from the cache'],
    fallback: ['warn', 'Answered by the fallback'],
    failure: ['bad', `Call failed${at}`],
    turnedAway: ['bad', `Call turned away${at}`],
    invalid: ['idle', 'Invalid call'],
  }
  return lines[name]
}
