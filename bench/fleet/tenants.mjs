// Tenants in a fleet: one floods while others go on, and all rush one budget.
import { judge } from '../lib/report.mjs'

/**
 * @import { Figures } from '../lib/report.mjs'
 * @import { Stage } from './run.mjs'
 * @typedef {{ figures: Figures, verdicts(): boolean[] }} Result
 */

const LIMITS = { rpm: 6000, burst: 100 }
const LATENCY_MS = 200
const FLOOD = 1200
const OTHERS = { tenants: 10, perSecond: 20, fromMs: 1000, seconds: 8 }

/** @param {Stage} stage @param {number} processes @param {object} [options] */
async function startFleet({ redis, endpoint, start }, processes, options) {
  const members = Array.from({ length: processes }, start)
  await Promise.all(members.map((member) => member.call('connect', { ...endpoint, redis: redis.url, ...options })))
  return members
}

/** On a starved machine Redis answers late, and the processes then go on alone. @param {ReturnType<Stage['start']>[]} members */
async function timeoutsOf(members) {
  const tallies = await Promise.all(members.map((member) => member.call('crowdTally')))
  return tallies.reduce((sum, { lost }) => sum + lost, 0)
}

/**
 * The other tenants' calls go round all the processes, and the flood is spread over the first few.
 * @param {Stage} stage @param {number} processes @param {number} flooded @param {number} rate Scales the limit and the load.
 * @returns {Promise<Result>}
 */
export async function flood(stage, processes, flooded, rate) {
  const [limits, perSecond] = [{ rpm: LIMITS.rpm * rate, burst: Math.ceil(LIMITS.burst * rate) }, OTHERS.perSecond * rate]
  const members = await startFleet(stage, processes)
  await stage.provider.call('set', { limits, latency: LATENCY_MS })
  const others = Array.from({ length: perSecond * OTHERS.seconds }, (_, index) => ({
    atMs: OTHERS.fromMs + (index * 1000) / perSecond,
    tenant: `tenant-${index % OTHERS.tenants}`,
  }))
  const bulk = Array.from({ length: FLOOD * rate }, () => ({ atMs: 0, tenant: 'bulk' }))
  const begin = performance.now()
  const playing = members.map((member, number) =>
    member.call('play', [
      ...bulk.filter((_, index) => index % flooded === number),
      ...others.filter((_, index) => index % processes === number),
    ]),
  )
  /** @type {{ tenant: string, ms: number, code?: string }[]} */
  const calls = (await Promise.all(playing)).flat()
  const idealMs = ((calls.length - limits.burst) * 60_000) / limits.rpm + LATENCY_MS
  const times = calls.filter(({ tenant }) => tenant !== 'bulk').map(({ ms }) => ms)
  times.sort((a, b) => a - b)
  const figures = {
    answeredPct: (100 * calls.filter(({ code }) => !code).length) / calls.length,
    overIdeal: (performance.now() - begin) / idealMs,
    rateLimitedPct: (100 * (await stage.provider.call('stats')).rateLimited) / calls.length,
    redisTimeouts: await timeoutsOf(members),
    othersP50Ms: times[Math.ceil(0.5 * times.length) - 1],
    othersP99Ms: times[Math.ceil(0.99 * times.length) - 1],
  }
  const verdicts = () => [
    judge('answeredPct', figures.answeredPct, { min: 100 }),
    judge('overIdeal', figures.overIdeal, { max: 1.1 }),
    judge('othersP99Ms', figures.othersP99Ms, { max: 400 }),
  ]
  return { figures, verdicts }
}

/**
 * Every process sends 500 capped calls at once, five times what the budget pays for in all.
 * @param {Stage} stage @param {number} processes
 * @returns {Promise<Result>}
 */
export async function rushBudget(stage, processes) {
  const usage = { prompt_tokens: 20, completion_tokens: 80 }
  const price = { input: 2.5, output: 10 }
  const cost = (usage.prompt_tokens * price.input + usage.completion_tokens * price.output) / 1e6
  const month = 100 * processes * cost
  const members = await startFleet(stage, processes, { price, budget: { month } })
  await stage.provider.call('set', { latency: [200, 1000], reply: { body: { choices: [{ message: { content: '' } }], usage } } })
  const begin = performance.now()
  const refused = await Promise.all(members.map((member) => member.call('spend', 500, { max_tokens: 100 })))
  const figures = {
    seconds: (performance.now() - begin) / 1000,
    spentPct: (100 * (await stage.provider.call('stats')).received * cost) / month,
    redisTimeouts: await timeoutsOf(members),
    refusedPct: (100 * refused.reduce((sum, count) => sum + count)) / (500 * processes),
  }
  const verdicts = () => [judge('spentPct', figures.spentPct, { max: 102 }), judge('spentPct', figures.spentPct, { min: 98 })]
  return { figures, verdicts }
}
