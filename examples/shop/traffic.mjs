// Customers for the demo: a quiet spell, a rush beyond the provider's limit, an outage, and the recovery.
import { setTimeout as sleep } from 'node:timers/promises'

const COMMON_QUESTIONS = ['When do you open?', 'How do I return a chair?', 'Do you deliver on Saturdays?']

/** @type {import('llm-breakwater/testing').MockOptions} */
export const PROVIDER = { latency: [100, 300], refusalDelay: 20, limits: { rpm: 3000, burst: 50 } }

let orders = 0

/**
 * Every other customer asks something that has been asked before, so the cache can answer it in an outage.
 * @param {number} customer
 */
const question = (customer) =>
  customer % 2 ? `Where is order ${++orders}?` : COMMON_QUESTIONS[customer % COMMON_QUESTIONS.length]

/**
 * @param {string} url
 * @param {string} message
 * @returns {Promise<string>} Where the answer came from.
 */
async function ask(url, message) {
  const headers = { 'content-type': 'application/json' }
  const response = await fetch(url, { method: 'POST', headers, body: JSON.stringify({ message }) })
  const { source } = /** @type {{ source: string }} */ (await response.json())
  return response.ok ? `from the ${source}` : `failed with ${response.status}`
}

/**
 * @param {string} url The app's chat route.
 * @param {import('llm-breakwater/testing').MockProvider} mock
 * @param {() => boolean} recovered
 */
export async function driveTraffic(url, mock, recovered) {
  /**
   * @param {string} title
   * @param {number} gap Milliseconds between customers.
   * @param {(customers: number) => boolean} enough
   */
  async function phase(title, gap, enough) {
    console.log(`\n${title}`)
    const before = { ...mock.stats }
    const start = performance.now()
    const answers = []
    while (!enough(answers.length)) {
      answers.push(ask(url, question(answers.length)))
      if (gap) await sleep(gap)
    }
    /** @type {Record<string, number>} */
    const counts = {}
    for (const source of await Promise.all(answers)) counts[source] = (counts[source] ?? 0) + 1

    const seconds = ((performance.now() - start) / 1000).toFixed(1)
    const sources = Object.entries(counts).map(([source, count]) => `${count} ${source}`)
    /** @param {keyof typeof before} key */
    const seen = (key) => mock.stats[key] - before[key]
    console.log(`  ${answers.length} customers in ${seconds} s: ${sources.join(', ')}`)
    console.log(
      `  provider: ${seen('received')} requests, ${seen('rateLimited')} rate limited, ${seen('failed')} failed`,
    )
  }

  await phase('A quiet spell', 50, (customers) => customers === 10)
  await phase('A rush: 200 at once, and the provider takes 50 a second', 0, (customers) => customers === 200)
  mock.set({ outage: 503 })
  await phase('An outage: the provider answers 503', 25, (customers) => customers === 120)
  mock.set({ outage: undefined })
  await phase('The provider is back', 50, (customers) => customers >= 40 && recovered())
}
