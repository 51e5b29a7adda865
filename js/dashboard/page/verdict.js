// The sentence at the top of the page, and the line under it.
/* exported verdictOf */

/** More troubles than this, or more providers' answers, are left to the cards. */
const MOST_NAMED = 2
/** One invalid call or one cancelled call is no news. */
const SEVERAL = 3
const ALERTS = { failures: 'over 5% of calls got no answer', rateLimits: 'over ten calls ended in a rate limit' }

/** @param {Snapshot} snapshot @returns {[Tone, headline: string, detail: string]} */
function verdictOf(snapshot) {
  const conditions = snapshot.status.providers.map((_, index) => conditionOf(snapshot, index))
  return [...headlineOf(snapshot, conditions), detailOf(snapshot, conditions)]
}

/** @param {Snapshot} snapshot @param {Condition[]} conditions @returns {[Tone, string]} */
function headlineOf(snapshot, conditions) {
  const { answered, stoodIn, failed, turnedAway, invalid, aborted } = endedCalls(snapshot, LATELY)
  const { inFlight, streaming } = runningCalls(snapshot)
  if (snapshot.isShutDown) return [turnedAway > 0 ? 'bad' : 'warn', 'The client is shut down']
  if (snapshot.budgets.some((budget) => budget.provider === null && isSpent(budget))) return ['bad', 'The budget is spent']

  const isAllDown = conditions.every(({ tone }) => tone === 'bad')
  if (isAllDown && conditions.length > 1) return ['bad', 'Every provider is down']
  const isLosing = stoodIn + failed + turnedAway > 0
  const troubles = troublesOf(snapshot.status.providers, conditions)
  if (troubles) return [isLosing || isAllDown || !snapshot.status.ready ? 'bad' : 'warn', troubles]

  if (turnedAway > 0) return ['bad', 'Calls are being turned away']
  if (isLosing) return ['warn', 'Some calls got no answer from a provider']
  if (aborted >= SEVERAL && aborted > answered + streaming) return ['warn', 'Callers are cancelling their calls']
  if (invalid >= SEVERAL && invalid > answered + streaming) return ['warn', 'Most calls are invalid']
  if (answered + streaming > 0) return ['good', 'Calls are being answered']
  if (inFlight > 0) return ['idle', 'Waiting for answers']
  return ['idle', aborted + invalid > 0 ? 'No call has been answered lately' : 'Quiet']
}

/** Those with the same trouble are named together, the worst first. @param {Provider[]} providers @param {Condition[]} conditions */
function troublesOf(providers, conditions) {
  const named = conditions.map(({ models, ...condition }, index) => {
    const { name } = providers[index]
    return { ...condition, name: models ? `${listed(models)} at ${name}` : name }
  })
  /** @type {Map<string, string[]>} */
  const groups = new Map()
  for (const { trouble, name } of named.sort((a, b) => Number(b.tone === 'bad') - Number(a.tone === 'bad'))) {
    if (trouble) groups.set(trouble, [...(groups.get(trouble) ?? []), name])
  }
  const sentences = [...groups].map(([trouble, names]) => `${listed(names)} ${names.length > 1 ? inPlural(trouble) : trouble}`)
  const others = [...groups.values()].slice(MOST_NAMED).flat().length
  return [...sentences.slice(0, MOST_NAMED), ...part(others, 'more in trouble')].join('; ')
}

/** @param {string} trouble */
const inPlural = (trouble) => trouble.replace(/^is/, 'are').replace(/^has/, 'have')

/** @param {number} calls @param {string} what */
const part = (calls, what) => (calls > 0 ? [`${count(calls)} ${what}`] : [])

/** @param {Snapshot} snapshot @param {Condition[]} conditions */
function detailOf(snapshot, conditions) {
  const { providers, redis } = snapshot.status
  const { stoodIn, failed, turnedAway, invalid, aborted } = endedCalls(snapshot, LATELY)
  const ended = [
    ...answersOf(snapshot),
    ...part(stoodIn, 'from the cache or fallback'),
    ...part(failed, 'failed'),
    ...part(turnedAway, 'turned away'),
    ...part(invalid, 'invalid'),
    ...part(aborted, 'cancelled'),
  ]
  const { queued, inFlight, streaming } = runningCalls(snapshot)
  const running = [...part(streaming, 'streaming'), ...part(inFlight - streaming, 'awaiting an answer'), ...part(queued, 'in queue')]
  const untried = providers.filter((_, index) => conditions[index].isUntried).map(({ name }) => name)
  const sentences = [
    `Last ${LATELY} s: ${ended.join(', ') || 'no call has ended'}.`,
    running.length > 0 && `Now: ${running.join(', ')}.`,
    untried.length > 0 && `Not tried since an outage: ${listed(untried)}.`,
    redis?.connected === false && 'Redis is not connected, so this process keeps its own limits.',
    snapshot.alert && `Alert: ${ALERTS[snapshot.alert]} in 5 min.`,
  ]
  return sentences.filter(Boolean).join(' ')
}

/** @param {Snapshot} snapshot */
function answersOf(snapshot) {
  const answers = snapshot.history.providers.map((columns) => sum(columns, LATELY, 'answered'))
  const parts = snapshot.status.providers.flatMap(({ name }, index) => part(answers[index], `answered by ${clipped(name, 40)}`))
  if (parts.length <= MOST_NAMED) return parts
  return part(endedCalls(snapshot, LATELY).answered, `answered by ${parts.length} providers`)
}
