// The Vercel AI SDK and LangChain as clients, each on its own fetch and behind `optionsFor`.
import { completionOf, promptOf } from './prompts.mjs'
import { loadSubject } from './subject.mjs'

/** @import { SdkOptions } from '../../index.js' */
/** @import { Client, Endpoint, Factory } from './clients.mjs' */

/**
 * @param {AsyncIterable<string | { text: string }>} pieces
 * @returns {AsyncIterable<any>}
 */
async function* chunksOf(pieces) {
  for await (const it of pieces) yield { choices: [{ delta: { content: typeof it === 'string' ? it : it.text } }] }
}

/**
 * @template {keyof SdkOptions} Sdk
 * @param {Sdk} sdk
 * @param {Endpoint[]} providers
 */
async function optionsFor(sdk, providers) {
  const { ProtectedClient } = await loadSubject()
  return new ProtectedClient({ providers }).optionsFor(sdk)
}

/**
 * @param {string} name
 * @param {{ baseURL: string, apiKey: string }} options
 * @returns {Promise<Client>}
 */
async function aiWith(name, options) {
  const [{ createOpenAI }, { generateText, streamText }] = await Promise.all([import('@ai-sdk/openai'), import('ai')])
  const model = createOpenAI(options)(name)
  return {
    chat: async (request) => completionOf((await generateText({ model, prompt: promptOf(request) })).text),
    stream: async (request) => chunksOf(streamText({ model, prompt: promptOf(request) }).textStream),
  }
}

/**
 * @param {string} name
 * @param {{ apiKey: string, configuration: { baseURL: string } }} options
 * @returns {Promise<Client>}
 */
async function langchainWith(name, options) {
  const { ChatOpenAI } = await import('@langchain/openai')
  const model = new ChatOpenAI({ model: name, ...options })
  return {
    chat: async (request) => completionOf((await model.invoke(promptOf(request))).text),
    stream: async (request) => chunksOf(await model.stream(promptOf(request))),
  }
}

/** @type {Record<string, Factory>} */
export const frameworks = {
  ai: ([{ model, baseURL, apiKey }]) => aiWith(model, { baseURL, apiKey }),
  'ai+breakwater': async (providers) => aiWith(providers[0].model, await optionsFor('ai', providers)),
  langchain: ([{ model, baseURL, apiKey }]) => langchainWith(model, { apiKey, configuration: { baseURL } }),
  'langchain+breakwater': async (providers) =>
    langchainWith(providers[0].model, await optionsFor('langchain', providers)),
}
