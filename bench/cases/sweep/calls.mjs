// CPU time per call, for each form of call, API and shape of input.
import assert from 'node:assert/strict'
import tls from 'node:tls'
import { certificate } from '../../../__test__/support/certificates.mjs'
import { clients } from '../../lib/clients.mjs'
import { HIGH_LIMITS } from '../../lib/measure.mjs'
import { makePrompt, MULTILINGUAL, verify } from '../../lib/prompts.mjs'
import { steadily, WORDS } from '../cpu.mjs'
import { beside } from './beside.mjs'
import { chinese, conversation, image, prompt, tools } from './inputs.mjs'
import { loadSubject } from '../../lib/subject.mjs'

/** @import { ClientOptions } from '../../../index.js' */
/** @import { MockOptions } from '../../../js/testing/index.js' */
/** @import { Endpoint } from '../../lib/clients.mjs' */
/** @import { Case } from '../index.mjs' */
/** @import { Input } from './inputs.mjs' */

/**
 * @typedef {object} Load
 * @property {() => Input} [input]
 * @property {number} [inFlight]
 * @property {MockOptions} [mock]
 * @property {string} [answer] Default: the echo of the input's question.
 * @property {ClientOptions} [options] For llm-breakwater's endpoint.
 * @property {'short' | 'stream'} [form]
 *
 * @typedef {(endpoint: Endpoint, input: Input, load: Load) => Promise<() => Promise<unknown>>} Asker
 *   Prepares a call that gives the answer's text.
 */

const CLAUDE = /** @type {const} */ ({ api: 'anthropic' })
const LONG_ANSWER = makePrompt(0, 100_000, MULTILINGUAL).text
const BATCH_ITEMS = 2000
// Made by the first process and inherited by the others, so that the mock serves what the entrants trust.
const TLS = JSON.parse((process.env.BENCH_CERTIFICATE ??= JSON.stringify(certificate())))

/** @param {Endpoint} endpoint @param {ClientOptions} [options] */
async function protectedClient(endpoint, options) {
  const { ProtectedClient } = await loadSubject()
  return new ProtectedClient({ ...endpoint, ...options })
}

/** @template T @param {AsyncIterable<T>} stream @param {(event: T) => string | null | undefined} textOf */
async function joined(stream, textOf) {
  let text = ''
  for await (const event of stream) text += textOf(event) ?? ''
  return text
}

/** @type {Record<string, Asker>} */
const askers = {
  async breakwater(endpoint, { request }, { options, form }) {
    const client = await protectedClient(endpoint, options)
    if (form === 'short') return () => client.chatCompletion(request.messages)
    if (form !== 'stream') return async () => (await client.chatCompletion(request)).choices[0].message.content
    const open = () => client.chatCompletion({ ...request, stream: true })
    return async () => joined(await open(), (chunk) => chunk.choices[0].delta.content)
  },

  async anthropic({ baseURL, apiKey, model }, { request, forClaude }, { form }) {
    const { Anthropic } = await import('@anthropic-ai/sdk')
    const { messages } = new Anthropic({ baseURL: new URL(baseURL).origin, apiKey })
    const body = /** @type {any} */ ({ model, max_tokens: 8192, ...request, ...forClaude })
    if (form !== 'stream') return async () => /** @type {any} */ (await messages.create(body)).content[0].text
    const open = () => /** @type {any} */ (messages.create({ ...body, stream: true }))
    return async () => joined(await open(), (event) => event.delta?.text)
  },
}

/** @param {string} client @returns {Asker} */
const askerFor = (client) =>
  askers[client] ??
  (async (endpoint, { request }) => {
    const { chat } = await clients[client]([endpoint])
    return async () => (await chat(request)).choices[0].message.content
  })

/** @param {string} about @param {Load} load @returns {Case} */
function callCase(about, load) {
  const { input = prompt, inFlight = 64, mock, answer, options } = load
  return {
    about: `${about}, ${inFlight} in flight`,
    mocks: [{ limits: HIGH_LIMITS, ...mock }],
    ...beside(options?.api === 'anthropic' ? ['anthropic'] : ['undici', 'openai']),
    async prepare({ client, endpoints }) {
      if (mock?.tls) tls.setDefaultCACertificates([mock.tls.cert])
      const given = input()
      const ask = await askerFor(client)(endpoints[0], given, load)
      return steadily(async () => assert((await ask()) === (answer ?? given.question.echo), 'A wrong answer'), inFlight)
    },
  }
}

/** @type {Record<string, [string, Load]>} */
const shapes = {
  chinese: ['100 KB of Chinese', { input: chinese }],
  turns: ['200 turns', { input: () => conversation(400) }],
  tools: ['50 tools', { input: tools }],
  image: ['An image of 10 MB', { input: image, inFlight: 2 }],
  answer: ['An answer of 100 KB', { mock: { reply: LONG_ANSWER }, answer: LONG_ANSWER }],
}

/** @param {string} about @param {(messages: number) => ClientOptions} optionsFor @returns {Case} */
const linearCase = (about, optionsFor) => ({
  about: `${about}: CPU time per message, in a call of 100 and of 10,000`,
  mocks: [{ limits: HIGH_LIMITS }],
  entrants: ['breakwater:100', 'breakwater:10000'],
  baseline: 'breakwater:100',
  async prepare({ endpoints, size }) {
    const options = optionsFor(size)
    const client = await protectedClient(endpoints[0], options)
    const { question, request } = conversation(size)
    const round = steadily(async () => {
      const completion = await client.chatCompletion(request)
      verify(completion, question)
      assert.equal(Boolean(completion.meta.truncated), Boolean(options.truncate))
    }, 2)
    return async (ms) => {
      const { cpuUs, jsThreadUs } = await round(ms)
      return { cpuUs: cpuUs / size, jsThreadUs: jsThreadUs / size, callMs: cpuUs / 1000 }
    }
  },
  // Work that grew with the square of the length would show as 100. The rest is room for the processor's caches.
  targets: [{ figure: 'cpuUs', of: 'breakwater:10000', over: 'breakwater:100', max: 1.5 }],
})

/** @type {Record<string, Case>} */
export const callCases = {
  'short-form': callCase('chatCompletion(messages), which gives the text', { form: 'short' }),
  https: callCase('A prompt of 300 bytes over HTTPS', { mock: { tls: TLS } }),
  'https-large': callCase('A prompt of 100 KB over HTTPS', { mock: { tls: TLS }, input: () => prompt(100_000) }),
  ...Object.fromEntries(Object.entries(shapes).map(([name, [about, load]]) => [name, callCase(about, load)])),
  'mistral-turns': callCase('200 turns, fitted to the strictest provider', {
    ...shapes.turns[1],
    options: { provider: 'mistral' },
  }),

  claude: callCase('A prompt of 300 bytes to the Messages API', { options: CLAUDE }),
  'claude-stream': callCase('A stream of 100 chunks from the Messages API', {
    options: CLAUDE,
    form: 'stream',
    mock: { reply: { chunks: WORDS } },
    answer: WORDS.join(''),
  }),
  ...Object.fromEntries(
    Object.entries(shapes).map(([name, [about, load]]) => [
      `claude-${name}`,
      callCase(`${about}, through the Messages API`, { ...load, options: CLAUDE }),
    ]),
  ),

  'claude-linear': linearCase('Translation to the Messages API', () => CLAUDE),
  'truncate-linear': linearCase('Truncation to about half', (messages) => ({
    truncate: { reserve: 0 },
    contextWindow: messages * 60,
  })),

  'create-call': {
    about: 'A new client for each call, as a server with a key for each tenant might make, 64 in flight',
    mocks: [{ limits: HIGH_LIMITS }],
    ...beside(['openai']),
    async prepare({ client, endpoints: [endpoint] }) {
      const { question, request } = prompt()
      const [{ ProtectedClient }, { OpenAI }] = await Promise.all([loadSubject(), import('openai')])
      const body = /** @type {any} */ ({ model: endpoint.model, ...request })
      const own = () => new ProtectedClient(endpoint).chatCompletion(request)
      const ask = client === 'breakwater' ? own : () => new OpenAI(endpoint).chat.completions.create(body)
      return steadily(async () => verify(await ask(), question))
    },
  },

  'batch-cpu': {
    about: `batch() beside p-map around the openai package, per item of ${BATCH_ITEMS}, 64 in flight`,
    mocks: [{ limits: HIGH_LIMITS }],
    ...beside(['openai']),
    async prepare({ client, endpoints }) {
      const { question, request } = prompt()
      const items = Array.from({ length: BATCH_ITEMS }, () => request)
      /** @type {() => AsyncIterable<any>} */
      let run
      if (client === 'breakwater') {
        const own = await protectedClient(endpoints[0], { limits: { maxConcurrent: 64 } })
        run = () => own.batch(items)
      } else {
        const [{ chat }, { pMapIterable }] = await Promise.all([clients[client](endpoints), import('p-map')])
        run = () => pMapIterable(items, async (item) => ({ response: await chat(item) }), { concurrency: 64 })
      }
      const runAll = async () => {
        let count = 0
        for await (const { response } of run()) {
          verify(response, question)
          count++
        }
        assert.equal(count, BATCH_ITEMS)
      }
      return steadily(runAll, 1, BATCH_ITEMS)
    },
  },
}
