// What prompt caches save, on the mock's model of them. README.md has the method.
import OpenAI from 'openai'
import { ProtectedClient } from '../index.mjs'
import { startMockProvider } from '../js/testing/index.mjs'
import { choose, format, judge, printTable } from './lib/report.mjs'

/** @typedef {{ role: 'system' | 'user' | 'assistant', content: string }} Message */

const PREFIX_TOKENS = 20_000
const [READ_PRICE, WRITE_PRICE] = [0.1, 1.25]
const DOCUMENTS = { count: 1000, tokens: 500 }
const AGENTS = { count: 4, turns: 15, turnTokens: 300, tpm: 200_000 }
/** @type {[number, number]} */
const LATENCY_MS = [300, 700]

/** @param {Message['role']} role @param {number} tokens @returns {Message} */
const message = (role, tokens) => ({ role, content: crypto.randomUUID().padEnd(tokens * 4, ' word') })

/** A batch in Chat Completions, for Claude. @param {boolean} promptCache @returns {Promise<number>} Over the ideal. */
async function billOfBatch(promptCache) {
  const mock = await startMockProvider({ promptCache: true, latency: LATENCY_MS, record: false })
  const client = new ProtectedClient({ ...mock.endpoint, api: 'anthropic', promptCache })
  const rules = message('system', PREFIX_TOKENS)
  const items = Array.from({ length: DOCUMENTS.count }, () => ({ messages: [rules, message('user', DOCUMENTS.tokens)] }))
  let bill = 0
  for await (const result of client.batch(items)) {
    if (result.error) throw result.error
    const { prompt_tokens: input, prompt_tokens_details: details } = /** @type {any} */ (result.response).usage
    bill += input + (READ_PRICE - 1) * details.cached_tokens + (WRITE_PRICE - 1) * (details.cache_write_tokens ?? 0)
  }
  await mock.close()
  return bill / (PREFIX_TOKENS * (WRITE_PRICE + READ_PRICE * (DOCUMENTS.count - 1)) + DOCUMENTS.count * DOCUMENTS.tokens)
}

async function documents() {
  const [on, off] = [await billOfBatch(true), await billOfBatch(false)]
  printTable([['', 'billOverIdeal'], ['breakwater', format(on)], ['promptCache: false', format(off)]])
  return judge('billOverIdeal', on, { max: 1.05 })
}

/**
 * @param {(endpoint: import('../js/testing/index.js').MockProvider['endpoint']) => (messages: Message[]) => Promise<unknown>} connect
 * @returns {Promise<number>} Seconds.
 */
async function timeOfAgents(connect) {
  const limits = { tpm: AGENTS.tpm, freeCacheReads: true }
  const mock = await startMockProvider({ promptCache: true, latency: LATENCY_MS, limits, record: false })
  const [send, start] = [connect(mock.endpoint), performance.now()]
  const converse = async () => {
    const messages = [message('user', PREFIX_TOKENS)]
    for (let turn = 0; turn < AGENTS.turns; turn++) {
      await send(messages)
      messages.push({ role: 'assistant', content: 'Done' }, message('user', AGENTS.turnTokens))
    }
  }
  await Promise.all(Array.from({ length: AGENTS.count }, converse))
  const seconds = (performance.now() - start) / 1000
  await mock.close()
  return seconds
}

async function tpm() {
  const ours = await timeOfAgents((endpoint) => {
    const client = new ProtectedClient({ ...endpoint, limits: { tpm: AGENTS.tpm } })
    return (messages) => client.chatCompletion({ messages })
  })
  const plain = await timeOfAgents(({ baseURL, apiKey, model }) => {
    const openai = new OpenAI({ baseURL, apiKey })
    return (messages) => openai.chat.completions.create({ model, messages })
  })
  printTable([['', 'seconds'], ['breakwater', format(ours)], ['openai', format(plain)]])
  return judge('time over that of the plain SDK', ours / plain, { max: 1.1 })
}

/** @type {Record<string, () => Promise<boolean>>} */
const cases = { documents, tpm }
for (const name of choose('case', process.argv.slice(2), cases)) {
  console.log(`\n## ${name}\n`)
  if (!(await cases[name]())) process.exitCode = 1
}
