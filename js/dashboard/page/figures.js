// The large numbers: of all calls, and of each provider.
/* exported totalFigures, providerFigures */

/** @param {Snapshot} snapshot @param {number} seconds @returns {Figure[]} */
function totalFigures(snapshot, seconds) {
  const { status, history, p95Latency } = snapshot
  const { answered, stoodIn, failed, turnedAway, invalid, aborted } = endedCalls(snapshot, seconds)
  const { queued, inFlight } = runningCalls(snapshot)
  const lost = failed + turnedAway
  // No provider could have answered the invalid calls, and nobody waited for the cancelled ones.
  const wanted = answered + stoodIn + lost
  const hourly = history.providers.reduce((total, columns) => total + perSecond(columns, seconds, 'cost') * 3600, 0)
  const costs = status.providers.flatMap(({ usage }) => usage.cost ?? [])
  const span = `last ${seconds / 60} min`
  return [
    ['Calls', count(wanted + invalid + aborted), span],
    ['In progress', count(queued + inFlight), `${count(queued)} in queue`],
    ['From a provider', percent(answered, wanted), counted(answered, 'call')],
    ['Cache or fallback', count(stoodIn), span, stoodIn > 0 && 'warn'],
    ['Failed', count(lost), turnedAway > 0 ? `${count(turnedAway)} turned away` : span, lost > 0 && 'bad'],
    ['Invalid', count(invalid), "callers' errors"],
    ['Cancelled', count(aborted), 'by callers'],
    ['p95 call time', p95Latency ? duration(p95Latency) : '–', '5 min, with waits'],
    costs.length > 0
      ? ['Cost an hour', money(hourly), `${money(costs.reduce((a, b) => a + b))} so far`]
      : ['Cost an hour', '–', 'no price set'],
  ]
}

/** @param {Provider} provider @param {Columns} columns @param {number} seconds @returns {Figure[]} */
function providerFigures({ limits, lanes, queued, inFlight, usage }, columns, seconds) {
  const [limited, failed] = [sum(columns, seconds, 'rateLimited'), sum(columns, seconds, 'failed')]
  const limit = limitsInWords(limits)
  const span = `last ${seconds / 60} min`
  const answeredNote = lanes.length > 1 ? span : limit ? `limit ${limit}` : 'no limit known'
  return [
    ['Answered', count(sum(columns, seconds, 'answered')), answeredNote],
    ['429s', count(limited), span, limited > 0 && 'warn'],
    ['Errors', count(failed), span, failed > 0 && 'bad'],
    ['In queue', count(queued), `${count(inFlight)} in flight`, queued > 0 && 'warn'],
    ['Mean latency', meanTime(columns, seconds, 'latency'), `${meanTime(columns, seconds, 'wait')} in queue`],
    usage.cost === undefined
      ? ['Tokens', count(usage.inputTokens + usage.outputTokens), 'so far; no price set']
      : ['Cost an hour', money(perSecond(columns, seconds, 'cost') * 3600), `${money(usage.cost)} so far`],
    ...cacheFigure(usage),
  ]
}

/** @param {Provider['usage']} usage @returns {Figure[]} */
function cacheFigure({ cachedInputTokens = 0, inputTokens }) {
  return cachedInputTokens > 0 ? [['Prompt cache', percent(cachedInputTokens, inputTokens), 'of input so far']] : []
}
