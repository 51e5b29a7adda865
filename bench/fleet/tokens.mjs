// Processes that each have a token of their own, and a new one every second, under one ceiling.
import { judge } from '../lib/report.mjs'

const RPM = 3000
const CALLS = 800

/**
 * @param {import('./run.mjs').Stage} stage @param {number} processes
 * @returns {Promise<import('./tenants.mjs').Result>}
 */
export async function rotatingTokens({ redis, provider, endpoint, start }, processes) {
  const members = Array.from({ length: processes }, start)
  const options = { ...endpoint, redis: redis.url, limits: { rpm: RPM } }
  await Promise.all(members.map((member) => member.call('connectWithTokens', options)))
  const calls = Array.from({ length: Math.ceil(CALLS / processes) }, () => ({ atMs: 0 }))
  const begin = performance.now()
  const outcomes = (await Promise.all(members.map((member) => member.call('play', calls)))).flat()
  const minutes = (performance.now() - begin) / 60_000
  const figures = {
    answeredPct: (100 * outcomes.filter(({ code }) => !code).length) / outcomes.length,
    sentPerMinute: (await provider.call('stats')).received / minutes,
  }
  const verdicts = () => [
    judge('answeredPct', figures.answeredPct, { min: 100 }),
    judge('sentPerMinute', figures.sentPerMinute, { max: 1.02 * RPM }),
    judge('sentPerMinute', figures.sentPerMinute, { min: 0.9 * RPM }),
  ]
  return { figures, verdicts }
}
