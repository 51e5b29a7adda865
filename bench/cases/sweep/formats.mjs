// SDKs that send Messages, Responses and Gemini, and translation between the formats.
import assert from 'node:assert/strict'
import { HIGH_LIMITS } from '../../lib/measure.mjs'
import { loadSubject } from '../../lib/subject.mjs'
import { steadily, WORDS } from '../cpu.mjs'
import { conversation } from './inputs.mjs'

/** @import { Endpoint as Entry, SdkOptions } from '../../../index.js' */
/** @import { Endpoint } from '../../lib/clients.mjs' */
/** @import { Case } from '../index.mjs' */

/**
 * @typedef {'chat' | 'responses' | 'messages' | 'gemini'} Format
 * @typedef {{ role: string, content: string }[]} Turns
 *
 * @typedef {object} Sdk
 * @property {keyof SdkOptions} name
 * @property {(endpoint: Endpoint) => object} ownOptions For calling the mock on its own fetch.
 * @property {(options: any, request: any, isStream: boolean) => Promise<() => Promise<string | undefined>>} prepare
 */

/** @type {Record<Format, Entry['api']>} */
const APIS = { chat: 'openai', responses: 'responses', messages: 'anthropic', gemini: 'gemini' }
const PATHS = { chat: 'chat/completions', responses: 'responses', messages: 'messages' }
const ANSWER = WORDS.join('')

/** @type {Record<Format, (model: string, turns: Turns) => object>} */
const REQUESTS = {
  chat: (model, messages) => ({ model, messages }),
  responses: (model, input) => ({ model, input }),
  messages: (model, messages) => ({ model, max_tokens: 8192, messages }),
  gemini: (model, turns) => ({
    model,
    contents: turns.map(({ role, content }) => ({ role: role === 'user' ? role : 'model', parts: [{ text: content }] })),
  }),
}

/** @param {number} count */
const turnsOf = (count) => /** @type {Turns} */ (conversation(count).request.messages)

/** @param {any} opening @param {(event: any) => string | false | undefined} textOf */
async function joined(opening, textOf) {
  let text = ''
  for await (const event of await opening) text += textOf(event) || ''
  return text
}

/** @type {Record<Exclude<Format, 'chat'>, Sdk>} */
const SDKS = {
  responses: {
    name: 'openai',
    ownOptions: ({ baseURL, apiKey }) => ({ baseURL, apiKey }),
    async prepare(options, request, isStream) {
      const { responses } = new (await import('openai')).OpenAI(options)
      if (!isStream) return async () => (await responses.create(request)).output_text
      return () => joined(responses.create({ ...request, stream: true }), (event) => event.delta)
    },
  },
  messages: {
    name: 'anthropic',
    ownOptions: ({ baseURL, apiKey }) => ({ baseURL: new URL(baseURL).origin, apiKey }),
    async prepare(options, request, isStream) {
      const { messages } = new (await import('@anthropic-ai/sdk')).Anthropic(options)
      if (!isStream) return async () => /** @type {any} */ (await messages.create(request)).content[0].text
      return () => joined(messages.create({ ...request, stream: true }), (event) => event.delta?.text)
    },
  },
  gemini: {
    name: 'google',
    ownOptions: ({ baseURL, apiKey }) => ({ apiKey, vertexai: false, httpOptions: { baseUrl: new URL(baseURL).origin } }),
    async prepare(options, request, isStream) {
      const { models } = new (await import('@google/genai')).GoogleGenAI(options)
      if (!isStream) return async () => (await models.generateContent(request)).text
      return () => joined(models.generateContentStream(request), (chunk) => chunk.text)
    },
  },
}

/** @param {Endpoint} endpoint @param {Format} format What the provider speaks. */
async function clientOf(endpoint, format) {
  const { ProtectedClient } = await loadSubject()
  return new ProtectedClient({ ...endpoint, api: APIS[format] })
}

/** @param {keyof typeof SDKS} format @param {Format | undefined} other To translate to. @param {boolean} isStream @returns {Case} */
function sdkCase(format, other, isStream) {
  const { name, ownOptions, prepare } = SDKS[format]
  const behind = [`${name}+breakwater`, ...(other ? [`${name}+breakwater+translation`] : [])]
  const load = isStream ? 'a stream of 100 chunks after 200 turns' : 'a prompt of 300 bytes'
  return {
    about: `The ${name} SDK's ${format} on its own fetch and behind optionsFor${other ? `, also translated to ${other}` : ''}: ${load}`,
    mocks: [{ limits: HIGH_LIMITS, reply: { chunks: WORDS } }],
    entrants: [...behind, name],
    baseline: name,
    async prepare({ client, endpoints: [endpoint] }) {
      const spoken = (client.endsWith('translation') && other) || format
      const options = client === name ? ownOptions(endpoint) : (await clientOf(endpoint, spoken)).optionsFor(name)
      const ask = await prepare(options, REQUESTS[format](endpoint.model, turnsOf(isStream ? 400 : 0)), isStream)
      return steadily(async () => assert.equal(await ask(), ANSWER))
    },
    targets: behind.map((of) => ({ figure: 'jsThreadUs', of, over: name, max: 1 })),
  }
}

/** @param {keyof typeof PATHS} from @param {Format} to @returns {Case} */
const linearCase = (from, to) => ({
  about: `Translation from ${from} to ${to} and back: CPU time per message and streamed chunk, at 100 of each and at 1,000`,
  mocks: [{ limits: HIGH_LIMITS, reply: ({ headers }) => ({ chunks: Array(Number(headers['x-chunks'])).fill(' word') }) }],
  entrants: ['breakwater:100', 'breakwater:1000'],
  baseline: 'breakwater:100',
  async prepare({ endpoints: [endpoint], size }) {
    const { baseURL, fetch } = (await clientOf(endpoint, to)).optionsFor('openai', { headers: { 'x-chunks': String(size) } })
    const body = JSON.stringify({ ...REQUESTS[from](endpoint.model, turnsOf(size)), stream: true })
    async function ask() {
      const events = await (await fetch(`${baseURL}/${PATHS[from]}`, { method: 'POST', body })).text()
      assert.equal(events.split('" word"').length - 1, size)
    }
    return steadily(ask, 2, size)
  },
  // Work that grew with the square of the length would show as 10.
  targets: [{ figure: 'cpuUs', of: 'breakwater:1000', over: 'breakwater:100', max: 1.5 }],
})

/** @type {Record<string, Case>} */
export const formatCases = {
  'sdk-responses': sdkCase('responses', 'messages', false),
  'sdk-responses-stream': sdkCase('responses', 'messages', true),
  'sdk-messages': sdkCase('messages', 'chat', false),
  'sdk-messages-stream': sdkCase('messages', 'chat', true),
  'sdk-gemini': sdkCase('gemini', undefined, false),
  'sdk-gemini-stream': sdkCase('gemini', undefined, true),
  // Between them, every format is read and written.
  'chat-linear': linearCase('chat', 'responses'),
  'responses-linear': linearCase('responses', 'messages'),
  'messages-linear': linearCase('messages', 'chat'),
}
