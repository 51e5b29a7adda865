// How one provider is doing. Its circuit and its health alone would show a hung or paused provider as well.
/* exported conditionOf, pauseOf */

const DOWN = 'is down'
/** @type {Condition} */
const UNTRIED = { tone: 'idle', badge: 'No call since its outage', isUntried: true }
/** Bad health that nothing has confirmed for so long is old news. */
const STALE = 300_000
/** Quiet is worth a warning after three times the usual latency, and never before this. */
const LEAST_QUIET = 5000
/** Stands in for the usual latency until there is one. */
const FIRST_LATENCY = 4000
/** Fewer 429s for each answer than this are the limiter finding the limit. */
const USUAL_429S = 0.1

/** @type {Record<Provider['health'], Condition>} */
const HEALTH = {
  healthy: { tone: 'good', badge: 'Healthy' },
  degraded: { tone: 'warn', badge: 'Degraded' },
  unhealthy: { tone: 'bad', badge: 'Unhealthy' },
  unknown: { tone: 'idle', badge: 'No answer yet' },
}

/** @param {Lane} lane @param {number} now */
const pauseOf = ({ pausedUntil = 0 }, now) => Math.max(0, pausedUntil - now)

/** @param {Snapshot} snapshot @param {number} index @returns {Condition} */
function conditionOf({ status, history, budgets, now }, index) {
  const [provider, columns] = [status.providers[index], history.providers[index]]
  const found =
    outageOf(provider, columns, now) ??
    budgetTroubleOf(provider, budgets) ??
    silenceOf(provider, now - (history.quietSince[index] ?? now)) ??
    laneTroubleOf(provider, now) ??
    strainOf(provider, columns)
  if (found) return found
  if (provider.health === 'unknown' && streamsAt(provider, columns) > 0) return { tone: 'good', badge: 'Streaming' }
  return explained(HEALTH[provider.health], provider)
}

/** @param {Condition} condition @param {Provider} provider @returns {Condition} */
const explained = (condition, { reason }) => (reason ? { ...condition, badge: `${condition.badge}: ${reason}` } : condition)

/** @param {Provider} provider @param {Columns} columns @param {number} now @returns {Condition | undefined} */
function outageOf(provider, columns, now) {
  const { state, health, inFlight, lastCheck = provider.since } = provider
  if (state === 'closed' && health !== 'unhealthy') return
  // Only a call closes a circuit, and a backup gets none while the first provider is well.
  const isFailing = sum(columns, LATELY, 'failed', 'rateLimited', 'failovers') > 0
  const isInDoubt = state !== 'open' && !isFailing && (health !== 'unhealthy' || now - lastCheck > STALE)
  if (isInDoubt && inFlight === 0) return health === 'unhealthy' ? explained(UNTRIED, provider) : UNTRIED
  if (isInDoubt && state === 'halfOpen') return { tone: 'warn', badge: 'A trial call is out', trouble: 'is being tried again' }
  return explained({ tone: 'bad', badge: 'Down', trouble: DOWN }, provider)
}

/** @param {Provider} provider @param {Snapshot['budgets']} budgets @returns {Condition | undefined} */
function budgetTroubleOf({ name }, budgets) {
  const spent = budgets.findLast((budget) => budget.provider === name && isSpent(budget))
  return spent && { tone: 'warn', badge: `The ${spent.period}'s budget is spent`, trouble: 'is out of budget' }
}

/** @param {Provider} provider @param {number} quiet @returns {Condition | undefined} */
function silenceOf({ latency = FIRST_LATENCY }, quiet) {
  if (quiet < Math.max(LEAST_QUIET, 3 * latency)) return
  return { tone: 'warn', badge: `No answer for ${duration(quiet)}`, trouble: 'is not answering' }
}

/** @param {Provider} provider @param {number} now @returns {Condition | undefined} */
function laneTroubleOf({ lanes }, now) {
  const named = (/** @type {Lane[]} */ some) => (some.length < lanes.length ? some.map((it) => it.model ?? 'other') : undefined)
  const open = lanes.filter(({ state }) => state === 'open')
  if (open.length > 0) {
    return { tone: 'warn', badge: `${counted(open.length, 'model')} down`, trouble: DOWN, models: named(open) }
  }
  // Shorter pauses come and go all the time at a limit.
  const paused = lanes.filter((lane) => pauseOf(lane, now) >= 1000)
  if (paused.length === 0) return
  const [models, longest] = [named(paused), Math.max(...paused.map((lane) => pauseOf(lane, now)))]
  const badge = `${models ? `${counted(models.length, 'model')} paused` : 'Paused'} after a 429, ${duration(longest)} to go`
  return { tone: 'warn', badge, trouble: 'is paused after a 429', models }
}

/** @param {Provider} provider @param {Columns} columns @returns {Condition | undefined} */
function strainOf(provider, columns) {
  if (sum(columns, LATELY, 'failed') > 0) {
    return { tone: 'warn', badge: 'Returning errors', trouble: 'is returning errors' }
  }
  if (sum(columns, LATELY, 'rateLimited') > USUAL_429S * sum(columns, LATELY, 'answered')) {
    return { tone: 'warn', badge: 'Refusing calls with 429', trouble: 'is refusing calls with 429' }
  }
  const [longest] = provider.lanes.toSorted((a, b) => b.queued - a.queued)
  if (!longest?.queued) return
  const badge = longest.waitingFor ? `Calls are held by ${WAITS[longest.waitingFor]}` : 'Calls are waiting'
  return { tone: 'warn', badge, trouble: 'has calls waiting' }
}
