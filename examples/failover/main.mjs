// One conversation that outlives three providers: DeepSeek, then Claude, GPT and Gemini. On mocks, unless --live.
import { setTimeout as sleep } from 'node:timers/promises'
import { parseArgs } from 'node:util'
import { ProtectedClient } from 'llm-breakwater'
import { startMockProvider } from 'llm-breakwater/testing'

/**
 * Cheapest first. The prices, per million tokens, are examples: put in your own.
 * @type {(import('llm-breakwater').Endpoint & { name: string })[]}
 */
const PROVIDERS = [
  { name: 'DeepSeek', provider: 'deepseek', model: 'deepseek-flash', price: { input: 0.3, output: 0.5 } },
  { name: 'Claude', provider: 'anthropic', model: 'claude-haiku-4-5', price: { input: 1, output: 5 } },
  { name: 'GPT', provider: 'openai', model: 'gpt-4.1', price: { input: 2, output: 8 } },
  { name: 'Gemini', provider: 'gemini', model: 'gemini-2.5-pro', price: { input: 2, output: 10 } },
]
const QUESTIONS = ['Suggest a wood for a desk.', 'How should I oil it?', 'How often?', 'Sum that up.']

/**
 * Asks one question of each provider, by taking away the one that answered the last.
 * @param {ProtectedClient} client
 * @param {(index: number) => void} takeDown
 */
async function converse(client, takeDown) {
  /** @type {import('llm-breakwater/chat').Message[]} */
  const messages = [{ role: 'system', content: 'Answer in one sentence.' }]
  const { providers } = client.getStatus()
  for (const index of providers.keys()) {
    if (index) {
      console.log(`\n${providers[index - 1].name} goes down.`)
      takeDown(index - 1)
    }
    messages.push({ role: 'user', content: QUESTIONS[index] })
    const { choices, meta } = await client.chatCompletion({ messages })
    messages.push({ role: 'assistant', content: choices[0].message.content })
    console.log(`  You: ${QUESTIONS[index]}\n  ${meta.provider}: ${choices[0].message.content}`)
  }
}

/**
 * @param {ProtectedClient} client
 * @param {string} title
 * @param {number} calls
 * @param {number} perSecond
 */
async function sendLoad(client, title, calls, perSecond) {
  const answers = []
  while (answers.length < calls) {
    answers.push(client.chatCompletion({ messages: [{ role: 'user', content: `Where is order ${answers.length}?` }] }))
    await sleep(1000 / perSecond)
  }
  const names = (await Promise.all(answers)).map(({ meta }) => meta.provider)
  const shares = PROVIDERS.map(({ name }) => `${name} ${names.filter((each) => each === name).length}`)
  console.log(`\n${title}\n  ${shares.join(', ')}`)
}

/** @param {ProtectedClient} client */
function printUsage(client) {
  console.log()
  const rows = client.getStatus().providers.map(({ name, health, successes, failures, usage }) => {
    return [name, { health, successes, failures, cost: Number(usage.cost?.toFixed(6) ?? 0) }]
  })
  console.table(Object.fromEntries(rows))
}

async function runOnMocks() {
  const mocks = await Promise.all(PROVIDERS.map(() => startMockProvider({ latency: 50 })))
  const providers = PROVIDERS.map((each, i) => ({ ...each, baseURL: mocks[i].baseURL, apiKey: mocks[i].apiKey }))
  const client = new ProtectedClient({ providers })

  /** @param {import('llm-breakwater').Events['failover'][0]} event */
  const logFailover = ({ from, to, error }) => console.log(`  (${from} -> ${to}: ${error?.code})`)
  client.on('failover', logFailover)
  await converse(client, (index) => mocks[index].set({ outage: 503 }))
  client.off('failover', logFailover)

  for (const mock of mocks) mock.set({ outage: undefined })
  await sendLoad(client, 'All are back, and traffic returns to the cheapest:', 40, 20)
  mocks[0].set({ limits: { rpm: 3000, burst: 50 } })
  await sendLoad(client, 'DeepSeek takes 50 calls a second of about 125, and the rest spill over:', 300, 125)

  printUsage(client)
  await Promise.all(mocks.map((mock) => mock.close()))
}

async function runLive() {
  /** @param {(typeof PROVIDERS)[number]} entry */
  const keyName = ({ provider }) => `${provider?.toUpperCase()}_API_KEY`
  const providers = PROVIDERS.filter((entry) => process.env[keyName(entry)])
  if (!providers.length) {
    console.error(`--live needs at least one of ${PROVIDERS.map(keyName).join(', ')}`)
    process.exit(2)
  }
  const client = new ProtectedClient({ providers })
  await converse(client, (index) => client.openCircuit(providers[index].name))
  printUsage(client)
}

const { values } = parseArgs({ options: { live: { type: 'boolean' } } })
await (values.live ? runLive() : runOnMocks())
