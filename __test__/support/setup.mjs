import assert from 'node:assert/strict'
import { setTimeout as sleep } from 'node:timers/promises'
import { ProtectedClient } from 'llm-breakwater'
import { startMockProvider } from 'llm-breakwater/testing'

export { sleep }
export const say = (content) => [{ role: 'user', content }]
export const messages = say('hi')
export const request = { messages }
export const HANG = { fault: 'hang' }

const EVENTS = 'open halfOpen close fallback success failure timeout reject retry rateLimit failover health'.split(' ')

/** Each mock has a key of its own, and so a lane of its own. */
export async function startMock(t, options) {
  const mock = await startMockProvider(options)
  t.after(mock.close)
  return mock
}

/** `seen(...names)` lists the events of those names in order; `details(name)` gives each one's first argument. */
export function observed(options) {
  const client = new ProtectedClient({ baseDelay: 1, ...options })
  const events = []
  for (const name of EVENTS) client.on(name, (detail) => events.push({ name, detail }))
  return {
    client,
    seen: (...names) => events.map(({ name }) => name).filter((name) => names.includes(name)),
    details: (name) => events.filter((event) => event.name === name).map(({ detail }) => detail),
  }
}

/** A client of one mock. Its backoff starts at 1 ms. */
export async function single(t, options, mockOptions) {
  const mock = await startMock(t, mockOptions)
  return { mock, ...observed({ ...mock.endpoint, ...options }) }
}

/** A client of the providers a, b, ..., each a mock that answers with its name. `entries` add to their options. */
export async function several(t, options, entries = [{}, {}]) {
  const mocks = {}
  const providers = []
  for (const [index, entry] of entries.entries()) {
    const name = 'abcd'[index]
    mocks[name] = await startMock(t, { model: `model-${name}`, reply: name })
    providers.push({ ...mocks[name].endpoint, name, ...entry })
  }
  const received = () => Object.values(mocks).map((mock) => mock.stats.received)
  return { ...mocks, received, ...observed({ providers, ...options }) }
}

export function failureOf(promise) {
  return promise.then(
    (result) => assert.fail(`Expected a rejection, got ${JSON.stringify(result)}`),
    (error) => error,
  )
}

/** The text of a whole answer, or the error's code. */
export const outcomeOf = (call) => call.then(({ choices }) => choices[0].message.content, ({ code }) => code)

export const statusOf = (client) => client.getStatus().providers[0]

export const times = (count, make) => Array.from({ length: count }, (_, index) => make(index))

/** Makes `count` calls, one after another, and gives each one's text or error code. */
export async function inTurn(client, count) {
  const outcomes = []
  while (outcomes.length < count) outcomes.push(await client.chatCompletion(messages).catch((error) => error.code))
  return outcomes
}

export async function until(condition) {
  const deadline = performance.now() + 15_000
  while (!condition()) {
    assert.ok(performance.now() < deadline, `Still waiting for ${condition}`)
    await sleep(2)
  }
}

/** A mock's reply that waits for `release()`, so that a test decides the order of events, not a timer. */
export function held() {
  let release
  const released = new Promise((resolve) => (release = resolve))
  return { reply: () => released, release: (reply = 'held') => release(reply) }
}

/** Collects the process's warnings, unprinted, for the length of a test. */
export function warnings(t) {
  const seen = []
  t.mock.method(process, 'emitWarning', (warning) => seen.push(warning))
  return seen
}
