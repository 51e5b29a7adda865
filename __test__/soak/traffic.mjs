// The calls of one thread, each checked against the answer that it must get.
import assert from 'node:assert/strict'
import { setTimeout as sleep } from 'node:timers/promises'
import { inspect } from 'node:util'
import { ApiError, ProtectedClient } from '../../index.mjs'
import { KEY_PREFIX, answerTo, vectorOf } from './answers.mjs'
import { seeded } from './random.mjs'

const FALLBACK = 'Please try again later.'
const TENANTS = 100
/** Far past every deadline here, so that a busy machine is not taken for a lost call. */
const OVERDUE = 30_000
const LONG_TEXT = 'Où est ma commande? 订单 '.repeat(4000)

const ask = (prompt, random) => [
  ...(random.chance(0.05) ? [{ role: 'system', content: LONG_TEXT }] : []),
  { role: 'user', content: prompt },
]
const assertOwn = (text, prompt, meta) => assert.equal(text, meta.source === 'fallback' ? FALLBACK : answerTo(prompt))
const openStream = ({ client, prompt, random }, options) =>
  client.chatCompletion({ messages: ask(prompt, random), stream: true }, options)

const KINDS = {
  async text({ client, prompt, random }, options) {
    const text = await client.chatCompletion(ask(prompt, random), undefined, options)
    if (text !== FALLBACK) assert.equal(text, answerTo(prompt))
  },
  async completion({ client, prompt, random }, options) {
    const { choices, meta } = await client.chatCompletion({ messages: ask(prompt, random) }, options)
    assertOwn(choices[0].message.content, prompt, meta)
    assert.equal(meta.tag, prompt)
  },
  async embeddings({ client, prompt }, options) {
    const { data } = await client.embeddings({ input: prompt, model: 'mock-model' }, options)
    assert.deepEqual(data[0].embedding, vectorOf(prompt))
  },
  async stream(call, options) {
    const stream = await openStream(call, options)
    let text = ''
    for await (const chunk of stream) text += chunk.choices[0]?.delta.content ?? ''
    assertOwn(text, call.prompt, stream.meta)
  },
  async assembledStream(call, options) {
    const { choices, meta } = await (await openStream(call, options)).finalCompletion()
    assertOwn(choices[0].message.content, call.prompt, meta)
  },
  async leftStream(call, options) {
    for await (const _ of await openStream(call, options)) break
  },
  /** Never read or closed. It has no tag, as its events may come at any time. */
  async droppedStream(call, options) {
    await openStream(call, { ...options, tag: undefined })
  },
  async batch({ client, prompt, random }, { signal }) {
    const prompts = [0, 1, 2].map((index) => `${prompt}/${index}`)
    const request = (item) => ({ messages: ask(item, random) })
    const left = new Set(prompts)
    for await (const { item, response } of client.batch(prompts, { request, signal, deadline: 3000 })) {
      assert.ok(left.delete(item), 'an item came twice')
      if (response) assertOwn(response.choices[0].message.content, item, response.meta)
    }
    assert.equal(left.size, 0, 'an item was lost')
  },
}

export class Traffic {
  /** How many calls ended each way. */
  outcomes = {}
  events = {}
  /** Tenants' clients and calls' signals that are not yet garbage. A leak shows here long before it does in memory. */
  uncollected = 0
  #collected = new FinalizationRegistry(() => this.uncollected--)
  #pending = new Map()
  #count = 0
  #hasRedis = false

  /** `report` hears of each broken promise. */
  constructor({ seed, endpoints, redis }, name, report) {
    Object.assign(this, { seed, endpoints, redis, name, report })
    const [first, , claude] = endpoints
    this.clients = [
      this.#client(endpoints, 0, { redis }),
      this.#client(endpoints, 1, { hedge: { after: 60, budget: 0.3 }, order: 'latency' }),
      this.#client([claude, first], 2, { fallback: FALLBACK, circuitBreaker: { cacheCapacity: 50 }, redis }),
      this.#client(endpoints, 3, { strategy: 'failover_after_retry', healthCheck: { interval: 2000 }, quality: true }),
      this.#client([first], 4, { whenOpen: 'wait', queue: { maxSize: 50 } }),
    ]
    this.clients[0].on('redis', ({ connected }) => (this.#hasRedis = connected))
  }

  #client(endpoints, tenant, options) {
    const providers = endpoints.map((endpoint) => ({ ...endpoint, apiKey: `${KEY_PREFIX}${tenant}` }))
    const timing = { timeout: 1000, deadline: 3000, baseDelay: 20, maxDelay: 200, maxRetries: 2 }
    const circuitBreaker = { resetTimeout: 500, ...options.circuitBreaker }
    const given = Object.fromEntries(Object.entries(options).filter(([, value]) => value !== undefined))
    const client = new ProtectedClient({ providers, seed: this.seed, ...timing, ...given, circuitBreaker })
    client.on('success', (result) => this.#heard(result?.meta?.tag))
    for (const name of ['failure', 'reject']) client.on(name, (error) => this.#heard(error.tag))
    for (const name of ['retry', 'rateLimit', 'failover', 'open', 'close', 'redis']) {
      client.on(name, () => (this.events[name] = (this.events[name] ?? 0) + 1))
    }
    return client
  }

  /** A promise cannot settle twice, but the events behind it would show a call that did. */
  #heard(tag) {
    if (tag === undefined) return
    const call = this.#pending.get(tag)
    if (!call || call.ends++ > 0) this.report(`${tag} ended ${call ? 'twice' : 'again after it had settled'}`)
  }

  async #call() {
    const prompt = `${this.name}-${this.#count++}`
    const random = seeded(this.seed, prompt)
    const kind = random.pick(Object.keys(KINDS))
    const isTenant = random.chance(0.1)
    const tenant = () => this.#client(this.endpoints, random.between(0, TENANTS), { redis: this.redis })
    const client = isTenant ? tenant() : random.pick(this.clients)
    // Most tenants' clients are simply dropped.
    if (isTenant && random.chance(0.2)) setTimeout(() => client.shutdown({ timeout: 10 }), random.between(0, 40))

    const controller = new AbortController()
    for (const object of isTenant ? [client, controller.signal] : [controller.signal]) {
      this.#collected.register(object)
      this.uncollected++
    }
    const reason = new Error(`${prompt} was aborted`)
    const abortAfter = random.chance(0.15) ? random.between(0, 60) : kind === 'batch' && 5000
    const abort = abortAfter !== false && setTimeout(() => controller.abort(reason), abortAfter)
    const overdue = setTimeout(() => this.report(`${prompt} (${kind}) never settled`), OVERDUE)
    const options = { signal: controller.signal, tag: prompt, priority: random.between(1, 9) }
    const done = KINDS[kind]({ client, prompt, random }, options).then(
      () => 'answered',
      (error) => (error === reason ? 'aborted' : this.#judge(error, prompt, kind)),
    )
    this.#pending.set(prompt, { done, ends: 0 })
    const outcome = await done
    this.#pending.delete(prompt)
    for (const timer of [abort, overdue]) clearTimeout(timer)
    this.outcomes[outcome] = (this.outcomes[outcome] ?? 0) + 1
  }

  #judge(error, prompt, kind) {
    const shown = inspect(error, { showHidden: true, depth: 8 })
    const isOwn = error instanceof ApiError && error.code !== 'EINVALID' && (error.tag ?? prompt) === prompt
    if (!isOwn || shown.includes(KEY_PREFIX)) this.report(`${prompt} (${kind}) threw ${inspect(error)}`)
    return error.code
  }

  /** Starts `rate` calls a second for `duration`, in bursts, and waits for the last. */
  async run(rate, duration) {
    const random = seeded(this.seed, this.name)
    const start = performance.now()
    for (let due = 0; due < duration;) {
      const burst = random.chance(0.01) ? 100 : random.between(1, 8)
      for (let index = 0; index < burst; index++) void this.#call()
      due += (burst * 1000) / rate
      await sleep(Math.max(0, start + Math.min(due, duration) - performance.now()))
    }
    await Promise.all([...this.#pending.values()].map((call) => call.done))
  }

  /** With the providers well again, each must answer each client: no circuit, pause, slot or link may stick. */
  async recover() {
    const reach = async (client, provider) => {
      const prompt = `recovery-${this.#count++}`
      const options = { providers: [provider], fallback: false }
      for (const end = performance.now() + OVERDUE; ; await sleep(200)) {
        const answer = await client
          .chatCompletion([{ role: 'user', content: prompt }], undefined, options)
          .catch(String)
        if (answer === answerTo(prompt)) return
        if (performance.now() > end) return this.report(`${provider} never answered again: ${answer}`)
      }
    }
    const providersOf = (client) => client.getStatus().providers
    await Promise.all(this.clients.flatMap((client) => providersOf(client).map(({ name }) => reach(client, name))))
    for (const end = performance.now() + OVERDUE; this.redis && !this.#hasRedis; await sleep(200)) {
      if (performance.now() > end) return this.report('Redis was never reached again')
    }
  }
}
