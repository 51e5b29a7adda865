// Puts each client through each storm, and judges llm-breakwater against the targets. ../README.md has the method.
import { writeFile } from 'node:fs/promises'
import { fileURLToPath } from 'node:url'
import { parseArgs } from 'node:util'
import { clients } from '../lib/clients.mjs'
import { describeMachine, startProcess } from '../lib/process.mjs'
import { choose, format, judge, percentile, printTable } from '../lib/report.mjs'
import { alternatives } from './alternatives/index.mjs'
import { storms } from './scenarios.mjs'

/** @import { Figures } from '../lib/report.mjs' */
/** @import { Outcome } from './caller.mjs' */
/** @import { Scale, Storm } from './scenarios.mjs' */

/**
 * @typedef {ReturnType<typeof import('./providers.mjs').report>} Seen
 * @typedef {{ client: string, figures: Figures, sends: Seen['sends'] }} Run
 */

const GIVE_UP_MS = 45_000
const PLOTTED = 'burst'
const USUAL_CLIENTS = ['breakwater', 'opossum+axios', 'openai', 'bottleneck+cockatiel']

const COMPARISON_GIVE_UP_MS = 30_000
/**
 * The storms of `--compare`, slowed until Python has CPU to spare. Answers take about a second in each.
 * @type {Record<string, Scale>}
 */
const COMPARISON = {
  burst: { rate: 0.1, latency: 5 },
  blind: { rate: 0.1, latency: 5 },
  overload: { rate: 0.2, latency: 1 },
  outage: { rate: 0.1, latency: 5 },
  headroom: { rate: 0.1, latency: 1 },
}

const { values: flags, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    clients: { type: 'string' },
    compare: { type: 'boolean' },
    rate: { type: 'string', default: '1' },
    latency: { type: 'string', default: '1' },
    plot: { type: 'string' },
  },
})
const asked = { rate: Number(flags.rate), latency: Number(flags.latency) }
if (!(asked.rate > 0 && asked.latency > 0)) {
  console.error('--rate and --latency take a factor above 0, such as 0.1 or 10')
  process.exit(2)
}
const scaled = flags.compare || asked.rate !== 1 || asked.latency !== 1
const giveUpMs = (flags.compare ? COMPARISON_GIVE_UP_MS : GIVE_UP_MS) * Math.max(1, asked.latency)
const defaultClients = flags.compare ? ['breakwater', ...Object.keys(alternatives)] : USUAL_CLIENTS
const chosenClients = choose('client', flags.clients?.split(',') ?? defaultClients, { ...clients, ...alternatives })
// The figure in the docs is replaced only by a whole comparison.
const docsPlot = scaled || flags.clients ? undefined : fileURLToPath(new URL('../../docs/storms.svg', import.meta.url))
const plotPath = flags.plot ?? docsPlot

/** @param {string} name @returns {Scale} */
function scaleOf(name) {
  const { rate, latency } = flags.compare ? COMPARISON[name] : { rate: 1, latency: 1 }
  return { rate: rate * asked.rate, latency: latency * asked.latency }
}

/**
 * @param {Storm} storm
 * @param {{ outcomes: Outcome[], elapsedMs: number, cpuMs: number }} called
 * @param {Seen} seen
 * @returns {Figures}
 */
function figuresOf({ idealMs, load, outage, mostAnswers, options }, { outcomes, elapsedMs, cpuMs }, { stats, sends }) {
  /** @type {(key: 'received' | 'rateLimited') => number} */
  const perCall = (key) => stats.reduce((sum, provider) => sum + provider[key], 0) / outcomes.length
  /** @type {(some: Outcome[], percent: number) => number} */
  const latency = (some, percent) =>
    percentile(
      some.map(({ ms }) => ms),
      percent,
    )
  const backAt = outage?.to ?? Infinity
  const back = sends.find(({ provider, ms, status }) => provider === 0 && ms >= backAt && status === 200)
  // Some peers have no deadline, but an answer that comes after it is of as little use from them.
  const inTime = outcomes.filter(({ answered, ms }) => answered && ms <= (options?.deadline ?? Infinity))
  return {
    answeredPct: (100 * inTime.length) / outcomes.length,
    seconds: elapsedMs / 1000,
    p90Ms: latency(outcomes, 90),
    p99Ms: latency(outcomes, 99),
    sentPerCall: perCall('received'),
    rateLimitedPct: 100 * perCall('rateLimited'),
    cpuPct: (100 * cpuMs) / elapsedMs,
    ...(idealMs && { overIdeal: elapsedMs / idealMs }),
    ...(load.urgent && {
      urgentP99Ms: latency(
        outcomes.filter(({ urgent }) => urgent),
        99,
      ),
    }),
    ...(stats.length > 1 && { firstServed: stats[0].served }),
    ...(outage && { faulted: stats[0].failed }),
    ...(back && { backAfterMs: back.ms - backAt }),
    ...(mostAnswers && {
      ofPossiblePct: (100 * inTime.length) / mostAnswers,
      refusalP50Ms: latency(
        outcomes.filter(({ answered }) => !answered),
        50,
      ),
      abandonedPct: (100 * stats[0].aborted) / stats[0].served,
    }),
  }
}

/**
 * @param {string} name
 * @param {string} client
 * @returns {Promise<Run>}
 */
async function runStorm(name, client) {
  const scale = scaleOf(name)
  const providers = startProcess(new URL('providers.mjs', import.meta.url))
  const caller = startProcess(new URL('caller.mjs', import.meta.url))
  try {
    await caller.call('prepare', name, scale, client, await providers.call('listen', name, scale))
    await providers.call('begin')
    const called = await caller.call('run', giveUpMs)
    /** @type {Seen} */
    const seen = await providers.call('report')
    return { client, figures: figuresOf(storms(scale)[name], called, seen), sends: seen.sends }
  } finally {
    await Promise.all([caller.stop(), providers.stop()])
  }
}

/**
 * @param {Storm} storm
 * @param {Figures} figures
 */
function meetsTargets({ max, min, mostAnswers }, figures) {
  const least = { ...(!mostAnswers && { answeredPct: 100 }), ...(!scaled && min) }
  console.log()
  return [
    ...Object.entries(least).map(([key, min]) => judge(key, figures[key], { min })),
    ...Object.entries(scaled ? {} : max).map(([key, max]) => judge(key, figures[key], { max })),
  ].every(Boolean)
}

const missed = []
console.log(describeMachine())
for (const name of choose('storm', positionals, flags.compare ? COMPARISON : storms(asked))) {
  const scale = scaleOf(name)
  const storm = storms(scale)[name]
  console.log(`\n## ${name}: ${storm.about}\n`)
  if (scaled) console.log(`Rates x ${format(scale.rate)}, latencies x ${format(scale.latency)}.\n`)
  const runs = []
  for (const client of chosenClients) runs.push(await runStorm(name, client))
  const keys = [...new Set(runs.flatMap(({ figures }) => Object.keys(figures)))]
  printTable([
    ['', ...keys],
    ...runs.map(({ client, figures }) => [client, ...keys.map((key) => format(figures[key]))]),
  ])

  const ours = runs.find(({ client }) => client === 'breakwater')
  if (ours && !meetsTargets(storm, ours.figures)) missed.push(name)
  if (name === PLOTTED && plotPath) {
    const { plot } = await import('./plot.mjs')
    await writeFile(plotPath, plot(runs))
    console.log(`\nDrew ${plotPath}`)
  }
}
console.log(missed.length ? `\nMissed: ${missed.join(', ')}` : '\nNo target was missed.')
process.exitCode = missed.length ? 1 : 0
