// Reads the server's samples, one a second: as figures, and as the one sentence at the top of the page.
/* exported totalFigures, providerFigures, verdictOf */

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

/** @param {Snapshot} snapshot @param {number} seconds @returns {Figure[]} */
function totalFigures({ status: { providers }, history, p95Latency }, seconds) {
  const [answered, stoodIn, failed] = ['answered', 'stoodIn', 'failed'].map((name) => sum(history.calls, seconds, name))
  const all = answered + stoodIn + failed
  const hourly = history.providers.reduce((total, columns) => total + perSecond(columns, seconds, 'cost') * 3600, 0)
  const costs = providers.flatMap(({ usage }) => usage.cost ?? [])
  const span = `last ${seconds / 60} min`
  return [
    ['Calls', count(all), span],
    ['From a provider', percent(answered, all), `${count(answered)} calls`],
    ['Cache or fallback', count(stoodIn), span, stoodIn > 0 && 'warn'],
    ['Failed', count(failed), span, failed > 0 && 'bad'],
    ['p95 call time', p95Latency ? duration(p95Latency) : '–', '5 min, with waits'],
    costs.length > 0
      ? ['Cost an hour', money(hourly), `${money(costs.reduce((a, b) => a + b))} so far`]
      : ['Cost an hour', '–', 'no price set'],
  ]
}

/** @param {Provider} provider @param {Columns} columns @param {number} seconds @returns {Figure[]} */
function providerFigures({ limits, queued, inFlight, usage }, columns, seconds) {
  const [limited, failed] = [sum(columns, seconds, 'rateLimited'), sum(columns, seconds, 'failed')]
  const known = [
    limits.rpm && `${count(limits.rpm)} rpm`,
    limits.tpm && `${count(limits.tpm)} tpm`,
    limits.maxConcurrent && `${count(limits.maxConcurrent)} at once`,
  ].filter(Boolean)
  const limit = known.length > 0 ? `limit ${known.join(', ')}` : 'no limit known'
  const span = `last ${seconds / 60} min`
  return [
    ['Answered', count(sum(columns, seconds, 'answered')), limit],
    ['429s', count(limited), span, limited > 0 && 'warn'],
    ['Errors', count(failed), span, failed > 0 && 'bad'],
    ['In queue', count(queued), `${count(inFlight)} in flight`, queued > 0 && 'warn'],
    ['Mean latency', meanTime(columns, seconds, 'latency'), `${meanTime(columns, seconds, 'wait')} in queue`],
    usage.cost === undefined
      ? ['Tokens', count(usage.inputTokens + usage.outputTokens), 'so far; no price set']
      : ['Cost an hour', money(perSecond(columns, seconds, 'cost') * 3600), `${money(usage.cost)} so far`],
  ]
}

/** The worst first. @type {[string, (provider: Provider, columns: Columns) => boolean][]} */
const TROUBLES = [
  ['is down', ({ state, health }) => state !== 'closed' || health === 'unhealthy'],
  ['is refusing calls with 429', (_, columns) => sum(columns, LATELY, 'rateLimited') > 0],
  ['is returning errors', (_, columns) => sum(columns, LATELY, 'failed') > 0],
  ['has calls waiting', ({ queued }) => queued > 0],
]

/** @param {Snapshot} snapshot @returns {[Tone, headline: string, detail: string]} */
function verdictOf({ status: { providers, state }, history, shouldAlert }) {
  const troubles = providers.flatMap((provider, index) => {
    const trouble = TROUBLES.find(([, holds]) => holds(provider, history.providers[index]))
    return trouble ? `${provider.name} ${trouble[0]}` : []
  })
  const [answered, stoodIn, failed] = ['answered', 'stoodIn', 'failed'].map((name) => sum(history.calls, LATELY, name))
  /** @type {(calls: number, what: string) => string[]} */
  const part = (calls, what) => (calls > 0 ? [`${count(calls)} ${what}`] : [])
  const answers = history.providers.map((columns) => sum(columns, LATELY, 'answered'))
  const parts = [
    ...providers.flatMap(({ name }, index) => part(answers[index], `answered by ${name}`)),
    ...part(stoodIn, 'from the cache or fallback'),
    ...part(failed, 'failed'),
  ]
  const alert = shouldAlert ? ' Alert on: over 5% failures or over ten 429s in 5 min.' : ''
  const detail = `Last ${LATELY} s: ${parts.join(', ') || 'no call has ended'}.${alert}`

  const isLosing = stoodIn + failed > 0
  if (state !== 'closed' && providers.length > 1) return ['bad', 'Every provider is down', detail]
  if (troubles.length > 0) return [isLosing || state !== 'closed' ? 'bad' : 'warn', troubles.join('; '), detail]
  if (isLosing) return ['warn', 'Some calls got no answer from a provider', detail]
  return answered > 0 ? ['good', 'Calls are being answered', detail] : ['idle', 'Quiet', detail]
}
