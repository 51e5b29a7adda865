// Several processes on one key, against a real redis-server. ../README.md has the method.
import { setTimeout as sleep } from 'node:timers/promises'
import { parseArgs } from 'node:util'
import { hasRedis, startRedis } from '../../scripts/redis-server.mjs'
import { HIGH_LIMITS } from '../lib/measure.mjs'
import { describeMachine, startProcess } from '../lib/process.mjs'
import { choose, format, judge, median, printTable } from '../lib/report.mjs'
import { storms } from '../storms/scenarios.mjs'
import { agents } from './agents.mjs'
import { flood, rushBudget } from './tenants.mjs'
import { rotatingTokens } from './tokens.mjs'

/** @import { Figures } from '../lib/report.mjs' */
/** @typedef {Awaited<ReturnType<typeof startRedis>>} Redis */
/** @typedef {ReturnType<typeof startProcess>} Process */
/** @typedef {{ redis: Redis, provider: Process, endpoint: object, start(): Process }} Stage */

const GIVE_UP_MS = 60_000

const { values: flags, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    clients: { type: 'string' },
    processes: { type: 'string', default: '8' },
    rate: { type: 'string', default: '1' },
    latency: { type: 'string', default: '1' },
  },
})
const [PROCESSES, RATE, LATENCY] = [flags.processes, flags.rate, flags.latency].map(Number)
const CALLS = Math.ceil((1600 * RATE) / PROCESSES)

/** Fresh processes and an empty Redis. @template T @param {(stage: Stage) => Promise<T>} play */
async function onStage(play) {
  const redis = await startRedis()
  const processes = [startProcess(new URL('provider.mjs', import.meta.url))]
  const start = () => processes[processes.push(startProcess(new URL('member.mjs', import.meta.url))) - 1]
  try {
    return await play({ redis, provider: processes[0], endpoint: await processes[0].call('listen'), start })
  } finally {
    await Promise.all(processes.map((each) => each.stop()))
    await redis.stop()
  }
}

/** Starts counting Redis's work. `all` includes the commands that scripts run. @param {Redis} redis */
async function meter(redis) {
  const read = async () => {
    const info = await redis.cli('info', 'everything')
    const number = (/** @type {string} */ name) => Number(info.match(new RegExp(`${name}[:=]([\\d.]+)`))?.[1] ?? 0)
    return {
      scripts: number('cmdstat_evalsha:calls'),
      all: number('total_commands_processed'),
      bytes: number('total_net_input_bytes') + number('total_net_output_bytes') - info.length,
      cpuSeconds: number('used_cpu_sys') + number('used_cpu_user'),
      seconds: performance.now() / 1000,
    }
  }
  /** @type {Figures} */
  const before = await read()
  return async () => Object.fromEntries(Object.entries(await read()).map(([key, now]) => [key, now - before[key]]))
}

/** @param {[string, Figures][]} rows */
function print(rows) {
  const keys = Object.keys(rows[0][1])
  printTable([['', ...keys], ...rows.map(([name, figures]) => [name, ...keys.map((key) => format(figures[key]))])])
  console.log()
}

async function storm() {
  const [blind] = storms({ rate: RATE, latency: LATENCY }).blind.providers
  const { rpm = 0, burst = 0 } = blind.limits ?? {}
  const calls = PROCESSES * CALLS
  const idealMs = ((calls - burst) * 60_000) / rpm + Number(blind.latency)
  /** @type {Record<string, (redis: string) => [string, import('../lib/clients.mjs').Settings]>} */
  const fleets = {
    'breakwater+redis': (redis) => ['breakwater', { options: { redis } }],
    breakwater: () => ['breakwater', {}],
    'bottleneck+redis': (redis) => ['bottleneck+cockatiel', { options: { redis }, limits: [blind.limits] }],
  }
  /** @type {[string, Figures][]} */
  const rows = []
  for (const name of choose('client', flags.clients?.split(','), fleets)) {
    const figures = await onStage(async ({ redis, provider, endpoint, start }) => {
      const [client, settings] = fleets[name](redis.url)
      const members = Array.from({ length: PROCESSES }, start)
      await Promise.all(members.map((member) => member.call('prepare', client, endpoint, settings)))
      await provider.call('set', blind)
      const readRedis = await meter(redis)
      const begin = performance.now()
      const answered = await Promise.all(members.map((member) => member.call('rush', CALLS, GIVE_UP_MS)))
      const elapsedMs = performance.now() - begin
      return {
        answeredPct: (100 * answered.reduce((sum, count) => sum + count)) / calls,
        seconds: elapsedMs / 1000,
        overIdeal: elapsedMs / idealMs,
        rateLimitedPct: (100 * (await provider.call('stats')).rateLimited) / calls,
        scriptsPerCall: (await readRedis()).scripts / calls,
      }
    })
    rows.push([name, figures])
  }
  print(rows)
  const ours = rows.find(([name]) => name === 'breakwater+redis')?.[1]
  if (!ours) return []
  return [
    judge('answeredPct', ours.answeredPct, { min: 100 }),
    judge('overIdeal', ours.overIdeal, { max: 1.15 }),
    judge('rateLimitedPct', ours.rateLimitedPct, { max: 6 }),
  ]
}

/** @param {Stage} stage */
async function headroom({ redis, provider, endpoint, start }) {
  await provider.call('set', { limits: HIGH_LIMITS })
  const [shared, alone] = [start(), start()]
  await shared.call('prepare', 'breakwater', endpoint, { options: { redis: redis.url } })
  await alone.call('prepare', 'breakwater', endpoint, {})
  for (const member of [shared, alone]) await member.call('steady', 4000)
  const readRedis = await meter(redis)
  /** @type {Figures[][]} */
  const rounds = []
  while (rounds.length < 9) rounds.push([await shared.call('steady', 2000), await alone.call('steady', 2000)])
  const used = await readRedis()
  const calls = rounds.reduce((sum, [round]) => sum + round.calls, 0)
  const cpuUs = (/** @type {number} */ index) => median(rounds.map((round) => round[index].cpuUs))
  print([
    ['breakwater+redis', { cpuUs: cpuUs(0), scriptsPerCall: used.scripts / calls, commandsPerCall: used.all / calls }],
    ['breakwater', { cpuUs: cpuUs(1) }],
  ])
  return [
    judge('commandsPerCall', used.all / calls, { max: 0.1 }),
    judge('CPU ratio', median(rounds.map(([ours, without]) => ours.cpuUs / without.cpuUs)), { max: 1.2 }),
  ]
}

/** Redis freezes under a process that makes one call after another. @param {Stage} stage */
async function outage({ redis, endpoint, start }) {
  const member = start()
  await member.call('prepare', 'breakwater', endpoint, { options: { redis: redis.url } })
  await member.call('series', 1000)
  redis.child.kill('SIGSTOP')
  /** @type {number[]} */
  const [longestMs, nextLongestMs] = await member.call('series', 4000)
  print([['breakwater+redis', { longestMs, nextLongestMs }]])
  return [judge('longestMs', longestMs, { max: 250 })]
}

async function load() {
  /** @type {[string, Figures][]} */
  const rows = []
  // One process cannot keep up with the reports of 1,000 members, so that size is only simulated.
  for (const [count, perSecond] of [[10, 10], [100, 10]]) {
    for (const rpm of [undefined, 3000]) {
      const figures = await onStage(async ({ redis, endpoint, start }) => {
        const host = start()
        await host.call('crowd', endpoint, { url: redis.url, count, perSecond, seconds: 6, rpm })
        const [before, readRedis] = [await host.call('crowdTally'), await meter(redis)]
        await sleep(8000)
        const [{ answered, lost }, used] = [await host.call('crowdTally'), await readRedis()]
        return {
          callsPerSecond: (answered - before.answered) / used.seconds,
          scriptsPerSecond: used.scripts / used.seconds,
          kBPerSecond: used.bytes / 1000 / used.seconds,
          redisCpuPct: (100 * used.cpuSeconds) / used.seconds,
          keyKB: Number(await redis.cli('memory', 'usage', await redis.cli('randomkey'), 'samples', 0)) / 1000,
          timeouts: lost,
        }
      })
      rows.push([`${count} x ${perSecond} a second, ${rpm ? `rpm ${rpm}` : 'headroom'}`, figures])
    }
  }
  print(rows)
  return []
}

/** @param {Record<string, (stage: Stage) => Promise<import('./tenants.mjs').Result>>} plays */
async function each(plays) {
  const verdicts = []
  for (const [name, play] of Object.entries(plays)) {
    const result = await onStage(play)
    print([[name, result.figures]])
    verdicts.push(...result.verdicts())
  }
  return verdicts
}

const tenants = () =>
  each({
    'flood in one process': (stage) => flood(stage, PROCESSES, 1, RATE),
    'flood in every process': (stage) => flood(stage, PROCESSES, PROCESSES, RATE),
  })

const tokens = () => each({ 'a token each': (stage) => rotatingTokens(stage, PROCESSES) })
const budget = () => each({ 'one budget': (stage) => rushBudget(stage, PROCESSES) })

if (!hasRedis()) {
  console.error('This benchmark needs redis-server, which Debian and conda-forge have under that name.')
  process.exit(2)
}
/** @type {Record<string, () => Promise<boolean[]>>} */
const cases = { storm, headroom: () => onStage(headroom), outage: () => onStage(outage), load, tokens, tenants, budget }
cases.agents = () => each({ agents: (stage) => agents(stage, PROCESSES, { rate: RATE, latency: LATENCY }) })
console.log(describeMachine())
for (const name of choose('case', positionals, cases)) {
  console.log(`\n## ${name}\n`)
  if (!(await cases[name]()).every(Boolean)) process.exitCode = 1
}
