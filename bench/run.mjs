// Runs cases and judges them against their targets. README.md has the method.
import { existsSync } from 'node:fs'
import { resolve } from 'node:path'
import { parseArgs } from 'node:util'
import { cases, groups } from './cases/index.mjs'
import { describeMachine, startProcess } from './lib/process.mjs'
import { choose, format, judge, median, printTable } from './lib/report.mjs'

/** @import { Case, Target } from './cases/index.mjs' */
/** @import { Figures } from './lib/report.mjs' */

/** @typedef {Map<string, Figures[]>} Results Each entrant's figures, round by round. */

const CHILD = new URL('cases/child.mjs', import.meta.url)
const CPU_FIGURES = ['cpuUs', 'jsThreadUs']
/** Ends the label of an entrant that runs the other checkout's build. */
const BEFORE = ' (before)'
const MOST_CPU_RISE = 4 / 3

const { values: flags, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    quick: { type: 'boolean', default: false },
    clients: { type: 'string' },
    rounds: { type: 'string' },
    against: { type: 'string' },
  },
})
const against = flags.against && resolve(process.env.INIT_CWD ?? '', flags.against)
if (against && !existsSync(resolve(against, 'index.mjs'))) {
  console.error(`--against takes another checkout of llm-breakwater, with its addon built. ${against} is none.`)
  process.exit(2)
}
const usual = against ? ['small', 'large', 'stream'] : ['usual']
const clients = Object.values(cases).flatMap(({ entrants }) => entrants.map((label) => [label.split(':')[0]]))
const chosenClients = choose('client', flags.clients?.split(','), Object.fromEntries(clients))
const chosenCases = choose('case', positionals.length ? positionals : usual, { ...groups, ...cases })
const plan = flags.quick ? { warmUpMs: 1000, roundMs: 250, rounds: 3 } : { warmUpMs: 4000, roundMs: 1000, rounds: 7 }
plan.rounds = Number(flags.rounds) || plan.rounds

/**
 * @param {string} name
 * @param {string[]} labels
 * @returns {Promise<Results>}
 */
async function measure(name, labels) {
  const { once, mocks, mocksApart } = cases[name]
  const hosts = Array.from({ length: mocksApart ? mocks.length : 1 }, () => startProcess(CHILD))
  const entrants = labels.map((label) => ({ label, child: startProcess(CHILD), rounds: /** @type {Figures[]} */ ([]) }))
  try {
    const endpoints = []
    for (const index of mocks.keys()) endpoints.push(await (hosts[index] ?? hosts[0]).call('startMock', name, index))
    for (const { label, child } of entrants) {
      if (label.endsWith(BEFORE)) await child.call('useCheckout', against)
      const [client, size = endpoints.length] = label.replace(BEFORE, '').split(':')
      await child.call('prepare', name, { client, size: Number(size), endpoints, quick: flags.quick })
      if (!once) await child.call('round', plan.warmUpMs)
    }
    // Taking turns spreads a busy moment of the machine over all entrants.
    for (let round = 0; round < (once ? 1 : plan.rounds); round++) {
      for (const { child, rounds } of entrants) rounds.push(await child.call('round', plan.roundMs))
    }
    return new Map(entrants.map(({ label, rounds }) => [label, rounds]))
  } finally {
    await Promise.all([...hosts, ...entrants.map(({ child }) => child)].map((child) => child.stop()))
  }
}

/**
 * The median over the rounds, where a ratio or a difference is taken within each round.
 * @param {Results} results
 * @param {Target} target
 * @returns {number | undefined} Undefined if an entrant that it needs did not run.
 */
function valueOf(results, { figure, of = 'breakwater', over, minus }) {
  const own = results.get(of)
  const other = results.get(over ?? minus ?? of)
  if (!own || !other) return
  // Not every case measures CPU time.
  if (over?.endsWith(BEFORE) && !(figure in own[0])) return
  return median(
    own.map(({ [figure]: value }, round) => {
      if (over) return value / other[round][figure]
      return minus ? value - other[round][figure] : value
    }),
  )
}

/**
 * @param {Case} benchmark
 * @param {Results} results
 * @returns {boolean} Whether every target that could be judged is met.
 */
function report({ baseline, targets }, results) {
  /** @type {Target[]} */
  const columns = Object.keys([...results.values()][0][0]).map((figure) => ({ figure }))
  if (baseline && results.has(baseline)) columns.push(...CPU_FIGURES.map((figure) => ({ figure, over: baseline })))
  /** @param {Target} target */
  const title = ({ figure, over, minus }) => figure + (over ? ` / ${over}` : '') + (minus ? ` - ${minus}` : '')
  printTable([
    ['', ...columns.map(title)],
    ...[...results.keys()].map((of) => [of, ...columns.map((column) => format(valueOf(results, { ...column, of })))]),
  ])
  console.log()
  const verdicts = targets.map((target) => {
    const value = valueOf(results, target)
    return value === undefined || judge(`${target.of ?? 'breakwater'} ${title(target)}`, value, target)
  })
  return verdicts.every(Boolean)
}

/**
 * The case with no peers: each of our entrants runs beside itself on the other build.
 * @param {Case} benchmark
 * @returns {Case}
 */
function besideBefore(benchmark) {
  const ours = benchmark.entrants.filter((label) => label.includes('breakwater'))
  return {
    ...benchmark,
    entrants: ours.flatMap((label) => [label, label + BEFORE]),
    baseline: undefined,
    targets: [
      ...benchmark.targets,
      ...ours.flatMap((of) => CPU_FIGURES.map((figure) => ({ figure, of, over: of + BEFORE, max: MOST_CPU_RISE }))),
    ],
  }
}

const missed = []
console.log(describeMachine() + (flags.quick ? '. A quick run: too short to quote.' : ''))
for (const name of chosenCases.flatMap((chosen) => groups[chosen] ?? chosen)) {
  const benchmark = against ? besideBefore(cases[name]) : cases[name]
  const labels = benchmark.entrants.filter((label) => chosenClients.includes(label.split(/[: ]/)[0]))
  if (!labels.length) continue
  console.log(`\n## ${name}: ${cases[name].about}\n`)
  try {
    if (!report(benchmark, await measure(name, labels))) missed.push(name)
  } catch (error) {
    console.log(`FAILED ${error instanceof Error ? error.message : error}`)
    missed.push(name)
  }
}
console.log(missed.length ? `\nMissed or failed: ${missed.join(', ')}` : '\nNo target was missed.')
process.exitCode = missed.length ? 1 : 0
