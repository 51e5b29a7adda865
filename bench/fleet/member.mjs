// One process of a fleet.
import { once } from 'node:events'
import { createServer } from 'node:http'
import { setTimeout as sleep } from 'node:timers/promises'
import { clients } from '../lib/clients.mjs'
import { keepInFlight, startCpuClock } from '../lib/measure.mjs'
import { makePrompt, requestFor, verify } from '../lib/prompts.mjs'

/** @import { Client, Endpoint, Settings } from '../lib/clients.mjs' */

/** @type {Client} */
let client

/** @param {string} name @param {Endpoint} endpoint @param {Settings} settings */
export async function prepare(name, endpoint, settings) {
  client = await clients[name]([endpoint], settings)
}

/** @param {number} id */
async function ask(id) {
  const prompt = makePrompt(`${process.pid}-${id}`, 80)
  // A refusal is a result; a wrong answer ends the run.
  const completion = await client.chat(requestFor(prompt)).catch(() => undefined)
  if (completion) verify(completion, prompt)
  return Boolean(completion)
}

/** @param {number} calls @param {number} giveUpMs @returns {Promise<number>} How many were answered. */
export async function rush(calls, giveUpMs) {
  const giveUp = sleep(giveUpMs, false)
  const outcomes = await Promise.all(Array.from({ length: calls }, (_, id) => Promise.race([ask(id), giveUp])))
  return outcomes.filter(Boolean).length
}

/** Keeps 64 calls of 300 bytes in flight. @param {number} ms */
export async function steady(ms) {
  const prompt = makePrompt(0, 300)
  const [readCpu, end] = [startCpuClock(), performance.now() + ms]
  const call = async () => verify(await client.chat(requestFor(prompt)), prompt)
  const calls = await keepInFlight(64, () => performance.now() < end, call)
  return { calls, ...readCpu(calls) }
}

/** One call after another. @param {number} ms @returns {Promise<number[]>} The times of the two slowest. */
export async function series(ms) {
  const [prompt, end, times] = [makePrompt(0, 80), performance.now() + ms, /** @type {number[]} */ ([])]
  for (let start = performance.now(); start < end; start = performance.now()) {
    verify(await client.chat(requestFor(prompt)), prompt)
    times.push(performance.now() - start)
  }
  return times.toSorted((a, b) => b - a).slice(0, 2)
}

/**
 * Stands in for many processes. To the addon each spelling of a URL is another Redis, so each of these clients has a
 * connection, a lane and a place in the fleet of its own.
 * @param {Endpoint} endpoint
 * @param {{ url: string, count: number, perSecond: number, seconds: number, rpm?: number }} crowd
 */
export async function crowd(endpoint, { url, count, perSecond, seconds, rpm }) {
  const { ProtectedClient } = await import('../../index.mjs')
  const members = []
  for (let index = 0; index < count; index++) {
    members.push(new ProtectedClient({ ...endpoint, limits: { rpm }, redis: `${url}?member=${index}` }))
    await once(members[index], 'redis')
  }
  const request = requestFor(makePrompt(0, 80))
  for (const member of members) {
    member.on('redis', ({ connected }) => void (tally.lost += Number(!connected)))
    const call = () => member.chatCompletion(request).then(() => tally.answered++)
    setTimeout(() => setInterval(call, 1000 / perSecond), Math.random() * 1000)
  }
  await sleep(seconds * 1000)
}

const tally = { answered: 0, lost: 0 }
export const crowdTally = () => tally

/** @type {import('../../index.js').ProtectedClient} */
let own

/** @param {import('../../index.js').ClientOptions} options */
export async function connect(options) {
  const { ProtectedClient } = await import('../../index.mjs')
  own = new ProtectedClient(options)
  await once(own, 'redis')
  own.on('redis', ({ connected }) => void (tally.lost += Number(!connected)))
}

/** With a token of this process's own, which is good for two seconds. @param {import('../../index.js').ClientOptions} options */
export function connectWithTokens(options) {
  return connect({ ...options, apiKey: () => `${process.pid}-until-${(Math.floor(Date.now() / 1000) + 2) * 1000}` })
}

/** Makes each call at its time. @param {{ atMs: number, tenant?: string }[]} calls */
export function play(calls) {
  return Promise.all(
    calls.map(async ({ atMs, tenant }, id) => {
      if (atMs > 0) await sleep(atMs)
      const [prompt, start] = [makePrompt(`${process.pid}-${id}`, 80), performance.now()]
      const code = await own.chatCompletion(requestFor(prompt), { tenant }).then(
        (completion) => void verify(completion, prompt),
        (error) => error.code,
      )
      return { tenant, ms: performance.now() - start, code }
    }),
  )
}

/** Sends one turn of an agent's conversation for each GET of /agent/turn. @param {{ firstTokens: number, turnTokens: number }} sizes */
export async function serveTurns({ firstTokens, turnTokens }) {
  const server = createServer(async ({ url = '' }, res) => {
    const [agent, turn] = url.slice(1).split('/').map(Number)
    /** @type {{ role: 'user' | 'assistant', content: string }[]} */
    const messages = []
    for (let each = 0; each <= turn; each++) {
      if (each > 0) messages.push({ role: 'assistant', content: 'Done' })
      messages.push({ role: 'user', content: `${agent}-${each}`.padEnd(4 * (each ? turnTokens : firstTokens), ' word') })
    }
    const start = performance.now()
    const usage = await own.chatCompletion({ messages }).then(({ usage }) => usage, () => undefined)
    res.end(JSON.stringify({ ms: performance.now() - start, input: usage?.prompt_tokens, cached: usage?.prompt_tokens_details?.cached_tokens }))
  })
  await once(server.listen(0, '127.0.0.1').unref(), 'listening')
  return `http://127.0.0.1:${/** @type {import('node:net').AddressInfo} */ (server.address()).port}`
}

/** @param {number} calls At once. @param {object} fields Of each request. @returns {Promise<number>} How many got EBUDGET. */
export async function spend(calls, fields) {
  const request = { ...requestFor(makePrompt(0, 80)), ...fields }
  const outcomes = await Promise.allSettled(Array.from({ length: calls }, () => own.chatCompletion(request)))
  return outcomes.filter((outcome) => outcome.status === 'rejected' && outcome.reason.code === 'EBUDGET').length
}
