// Runs the package against misbehaving providers and fails if a call is lost, or anything grows.
// Usage: npm run soak -- [--minutes 30] [--seed 1] [--rate 100]
import { fork } from 'node:child_process'
import { once } from 'node:events'
import { parseArgs } from 'node:util'
import { startProviders } from './providers.mjs'
import { startUnreliableRedis } from './redis.mjs'

/** From the second quarter of the run to the last; the first is warm-up. In MB, and as counts. */
const ALLOWED_GROWTH = { rss: 16, heap: 2, descriptors: 20, threads: 0 }
/** A shorter run is still warming up, and one bad spell or a busy machine can decide how much of it is answered. */
const MINUTES_TO_JUDGE_TRENDS = 10
const GRACE = 300_000

const defaults = { minutes: '30', seed: '1', rate: '100' }
const options = Object.fromEntries(Object.keys(defaults).map((name) => [name, { type: 'string' }]))
const given = Object.entries({ ...defaults, ...parseArgs({ options }).values })
const { minutes, seed, rate } = Object.fromEntries(given.map(([name, text]) => [name, Number(text)]))
if (!(minutes > 0 && rate > 0 && Number.isInteger(seed))) {
  console.error('--minutes and --rate take a positive number, and --seed a whole one.')
  process.exit(2)
}

const [providers, redis] = await Promise.all([startProviders(seed), startUnreliableRedis(seed)])
console.log(
  `Seed ${seed}, ${minutes} minutes, ${rate} calls a second, ${redis ? 'with' : 'no redis-server: without'} Redis`,
)
const calm = new AbortController()
for (const server of [...providers, redis]) void server?.misbehave(calm.signal)

const isLong = minutes >= MINUTES_TO_JUDGE_TRENDS
const duration = minutes * 60_000
const settings = { seed, rate, duration, endpoints: providers.map(({ endpoint }) => endpoint), redis: redis?.url }
const subject = fork(new URL('subject.mjs', import.meta.url), [JSON.stringify(settings)], { execArgv: ['--expose-gc'] })
process.on('exit', () => subject.kill())
for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => process.exit(1))

const samples = []
let [problems, totals] = [0, undefined]
const fail = (problem) => problems++ < 20 && console.error(`PROBLEM: ${problem}`)
const list = (figures) =>
  Object.entries(figures)
    .map(([name, value]) => `${name} ${+value.toFixed(1)}`)
    .join(', ')
subject.on('message', (message) => {
  if (message.problem) fail(message.problem)
  if (message.sample) samples.push(message.sample)
  if (message.calm) calm.abort()
  // A long run waits for the package to close its idle sockets by itself.
  if (message.recovered && !isLong) for (const { mock } of providers) void mock.close()
  totals ??= message.totals
})
setInterval(() => console.log(`${Math.round(process.uptime() / 60)} min: ${list(samples.at(-1) ?? {})}`), 60_000)
setTimeout(() => subject.kill('SIGKILL'), duration + GRACE)

const [code, signal] = await once(subject, 'close')
if (code !== 0 || !totals) fail(signal === 'SIGKILL' ? 'The process hung' : `The process ended with ${signal ?? code}`)

function medianOfQuarter(quarter, name) {
  const part = samples.slice((samples.length * quarter) / 4, (samples.length * (quarter + 1)) / 4)
  return part.map((sample) => sample[name]).sort((a, b) => a - b)[part.length >> 1]
}

if (totals) {
  const { outcomes, events, workers, before, after, cpu } = totals
  const requests = providers.reduce((sum, { mock }) => sum + mock.stats.received, 0)
  const calls = Object.values(outcomes).reduce((sum, count) => sum + count)
  console.log(`${calls} calls on the main thread: ${list(outcomes)}`)
  console.log(`Events: ${list(events)}`)
  console.log(list({ requests, 'workers ended': workers, 'Redis restarts': redis?.restarts ?? 0, 'CPU seconds': cpu }))
  console.log(`Before: ${list(before)}\nAt rest: ${list(after)}`)
  if (isLong && !(outcomes.answered > calls / 4)) fail('Too few calls were answered for the run to mean anything')
}
for (const [name, allowed] of totals && isLong ? Object.entries(ALLOWED_GROWTH) : []) {
  const medians = [0, 1, 2, 3].map((quarter) => medianOfQuarter(quarter, name))
  console.log(`Median ${name} by quarter: ${medians.map((value) => +value.toFixed(1)).join(', ')}`)
  if (medians[3] - medians[1] > allowed) fail(`${name} grew by more than ${allowed}`)
}
console.log(problems === 0 ? 'The soak passed' : `The soak failed: ${problems} problems`)
process.exit(problems === 0 ? 0 : 1)
