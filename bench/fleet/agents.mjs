// Agents behind a load balancer: each turn of a conversation goes to the next process.
import { setTimeout as sleep } from 'node:timers/promises'
import { judge } from '../lib/report.mjs'

/**
 * @import { Stage } from './run.mjs'
 * @import { Result } from './tenants.mjs'
 */

const AGENTS = { count: 60, perSecond: 5, turns: 15, firstTokens: 20_000, turnTokens: 300 }
/** The first provider takes about half of the calls. */
const LIMITS = [{ rpm: 1800, burst: 10 }, { rpm: 1200, burst: 10 }, {}]
const LATENCY_MS = [200, 600]
const READ_PRICE = 0.1

/**
 * @param {Stage} stage @param {number} processes
 * @param {{ rate: number, latency: number }} scale Multiplies the arrivals and limits, and the answers' times.
 * @returns {Promise<Result>}
 */
export async function agents({ redis, provider, start }, processes, { rate, latency }) {
  const behaviours = LIMITS.map(({ rpm, burst }) => ({
    promptCache: true,
    latency: LATENCY_MS.map((ms) => ms * latency),
    limits: rpm ? { rpm: rpm * rate, burst } : {},
  }))
  const providers = await provider.call('listenAs', behaviours)
  const members = Array.from({ length: processes }, start)
  await Promise.all(members.map((member) => member.call('connect', { providers, redis: redis.url })))
  const urls = await Promise.all(members.map((member) => member.call('serveTurns', AGENTS)))

  /** @type {{ ms: number, input?: number, cached?: number }[]} */
  const calls = []
  const converse = async (/** @type {number} */ agent) => {
    await sleep((agent * 1000) / (AGENTS.perSecond * rate))
    for (let turn = 0; turn < AGENTS.turns; turn++) {
      const response = await fetch(`${urls[(agent + turn) % processes]}/${agent}/${turn}`)
      calls.push(/** @type {any} */ (await response.json()))
    }
  }
  await Promise.all(Array.from({ length: AGENTS.count }, (_, agent) => converse(agent)))

  const prompt = (/** @type {number} */ turn) => AGENTS.firstTokens + turn * (AGENTS.turnTokens + 1)
  let idealBill = prompt(AGENTS.turns - 1)
  for (let turn = 0; turn < AGENTS.turns - 1; turn++) idealBill += READ_PRICE * prompt(turn)
  const bill = calls.reduce((sum, { input = 0, cached = 0 }) => sum + input - (1 - READ_PRICE) * cached, 0)
  const commands = await redis.cli('info', 'commandstats')
  const count = (/** @type {string} */ name) => Number(commands.match(new RegExp(`cmdstat_${name}:calls=(\\d+)`))?.[1] ?? 0)
  const times = calls.map(({ ms }) => ms).sort((a, b) => a - b)
  const figures = {
    answeredPct: (100 * calls.filter(({ input }) => input).length) / calls.length,
    billOverIdeal: bill / (idealBill * AGENTS.count),
    p99Ms: times[Math.ceil(0.99 * times.length) - 1],
    sessionCommandsPerCall: (count('set') + count('mget')) / calls.length,
  }
  const verdicts = () => [
    judge('answeredPct', figures.answeredPct, { min: 100 }),
    judge('billOverIdeal', figures.billOverIdeal, { max: 1.08 }),
    judge('p99Ms', figures.p99Ms, { max: 1200 * latency }),
  ]
  return { figures, verdicts }
}
