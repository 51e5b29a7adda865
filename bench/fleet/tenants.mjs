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

/**
 * The other tenants' calls go round all the processes, and the flood is spread over the first few.
 * @param {Stage} stage @param {number} processes @param {number} flooded
 * @returns {Promise<Result>}
 */
export async function flood(stage, processes, flooded) {
  const members = await startFleet(stage, processes)
  await stage.provider.call('set', { limits: LIMITS, latency: LATENCY_MS })
  const others = Array.from({ length: OTHERS.perSecond * OTHERS.seconds }, (_, index) => ({
    atMs: OTHERS.fromMs + (index * 1000) / OTHERS.perSecond,
    tenant: `tenant-${index % OTHERS.tenants}`,
  }))
  const bulk = Array.from({ length: FLOOD }, () => ({ atMs: 0, tenant: 'bulk' }))
  const begin = performance.now()
  const playing = members.map((member, number) =>
    member.call('play', [
      ...bulk.filter((_, index) => index % flooded === number),
      ...others.filter((_, index) => index % processes === number),
    ]),
  )
  /** @type {{ tenant: string, ms: number, code?: string }[]} */
  const calls = (await Promise.all(playing)).flat()
  const idealMs = ((calls.length - LIMITS.burst) * 60_000) / LIMITS.rpm + LATENCY_MS
  const times = calls.filter(({ tenant }) => tenant !== 'bulk').map(({ ms }) => ms)
  times.sort((a, b) => a - b)
  const figures = {
    answeredPct: (100 * calls.filter(({ code }) => !code).length) / calls.length,
    overIdeal: (performance.now() - begin) / idealMs,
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
