// The client's process in a storm: makes the calls on schedule, whether or not earlier ones were answered.
import { setTimeout as sleep } from 'node:timers/promises'
import { clients } from '../lib/clients.mjs'
import { makePrompt, requestFor, verify } from '../lib/prompts.mjs'
import { alternatives } from './alternatives/index.mjs'
import { storms } from './scenarios.mjs'

/** @import { Client, Endpoint } from '../lib/clients.mjs' */
/** @import { Arrivals, Scale } from './scenarios.mjs' */

/** @typedef {{ answered: boolean, urgent: boolean, ms: number }} Outcome */

/** @type {Client} */
let client
/** @type {{ at: number, urgent: boolean, prompt: import('../lib/prompts.mjs').Prompt }[]} */
let schedule
let isBatch = false

/** @param {Arrivals} [arrivals] */
function timesOf({ perSecond, seconds, from = 0 } = { perSecond: 0, seconds: 0 }) {
  return Array.from({ length: Math.ceil(perSecond * seconds) }, (_, index) => from + (1000 * index) / perSecond)
}

/**
 * @param {string} name
 * @param {Scale} scale
 * @param {string} clientName
 * @param {Endpoint[]} endpoints
 */
export async function prepare(name, scale, clientName, endpoints) {
  const { load, options, providers, isPooledBatch = false } = storms(scale)[name]
  const { atOnce = 0, tokens = [20] } = load
  const pool = isPooledBatch ? 'regions' : undefined
  const create = clients[clientName] ?? alternatives[clientName]
  client = await create(endpoints, { options, pool, limits: providers.map(({ limits }) => limits) })
  isBatch = isPooledBatch
  schedule = [
    ...[...Array(atOnce).fill(0), ...timesOf(load.steady)].map((at) => ({ at, urgent: false })),
    ...timesOf(load.urgent).map((at) => ({ at, urgent: true })),
  ]
    .sort((a, b) => a.at - b.at)
    .map((call, id) => ({ ...call, prompt: makePrompt(id, 4 * tokens[id % tokens.length]) }))
}

/** @param {NonNullable<Client['batch']>} batch @param {number} start @param {Promise<unknown>} giveUp */
async function runBatch(batch, start, giveUp) {
  /** @type {Outcome[]} */
  const outcomes = schedule.map(() => ({ answered: false, urgent: false, ms: Infinity }))
  async function read() {
    for await (const { index, response } of batch(schedule.map(({ prompt }) => requestFor(prompt)))) {
      if (response) verify(response, schedule[index].prompt)
      outcomes[index] = { answered: Boolean(response), urgent: false, ms: performance.now() - start }
    }
  }
  await Promise.race([read(), giveUp])
  return { outcomes, elapsedMs: performance.now() - start }
}

/** @param {number} giveUpMs Calls that are open this long after the start count as lost. */
async function makeCalls(giveUpMs) {
  const start = performance.now()
  const giveUp = sleep(giveUpMs, false)
  if (isBatch && client.batch) return runBatch(client.batch, start, giveUp)
  /** @type {Promise<Outcome>[]} */
  const calls = []
  for (const { at, urgent, prompt } of schedule) {
    const early = start + at - performance.now()
    if (early > 0) await sleep(early)
    const sent = performance.now()
    // A refusal is a result; a wrong answer ends the run.
    const call = client.chat(requestFor(prompt), urgent ? 1 : 5).then(
      (completion) => {
        verify(completion, prompt)
        return true
      },
      () => false,
    )
    calls.push(Promise.race([call, giveUp]).then((answered) => ({ answered, urgent, ms: performance.now() - sent })))
  }
  return { outcomes: await Promise.all(calls), elapsedMs: performance.now() - start }
}

async function cpuMs() {
  if (client.cpuMs) return client.cpuMs()
  const { user, system } = process.cpuUsage()
  return (user + system) / 1000
}

/** @param {number} giveUpMs */
export async function run(giveUpMs) {
  const before = await cpuMs()
  const called = await makeCalls(giveUpMs)
  const usedMs = (await cpuMs()) - before
  await client.close?.()
  return { ...called, cpuMs: usedMs }
}
