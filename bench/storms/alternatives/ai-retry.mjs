// ai-retry around the AI SDK. It needs a later major version of the SDK than the other benchmarks use.
import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { pathToFileURL } from 'node:url'
import { fromNpm } from '../../../scripts/tools.mjs'
import { completionOf, promptOf } from '../../lib/prompts.mjs'

/** @import { Client, Endpoint } from '../../lib/clients.mjs' */
/** @import { Setup } from './index.mjs' */

const PACKAGES = ['ai-retry@2.4.0', 'ai@7.1.24', '@ai-sdk/openai@4.0.145']
const EXPORTS = `export { createRetryableModel, error } from 'ai-retry/language-model'
export { generateText } from 'ai'
export { createOpenAI } from '@ai-sdk/openai'
`

function load() {
  // Only a module beside their node_modules can import the packages by name.
  const entry = join(fromNpm('ai-retry', PACKAGES), '..', '..', 'entry.mjs')
  writeFileSync(entry, EXPORTS)
  return import(pathToFileURL(entry).href)
}

/**
 * @param {Setup} setup
 * @returns {Promise<Client>}
 */
export async function aiRetry({ endpoints, warmUp, retries, deadline }) {
  const { createOpenAI, createRetryableModel, error, generateText } = await load()

  /** @param {Endpoint[]} providers */
  function connect(providers) {
    const [first, ...backups] = providers.map(({ baseURL, apiKey, model }) =>
      createOpenAI({ baseURL, apiKey }).chat(model),
    )
    // Its backoff has no jitter, so a growing delay would bring a burst back whole, at ever longer intervals.
    const again = error.isRetryable(true).retry({ delay: 1000, maxAttempts: retries + 1 })
    const model = createRetryableModel({ model: first, retries: [...backups, again] })
    return (/** @type {string} */ prompt) =>
      generateText({ model, prompt, maxRetries: 0, abortSignal: deadline && AbortSignal.timeout(deadline) })
  }

  await connect([warmUp])('Hello')
  const ask = connect(endpoints)
  return { chat: async (request) => completionOf((await ask(promptOf(request))).text) }
}
