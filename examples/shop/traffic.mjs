// Customers for the demo: a quiet spell, a rush past both providers' limits, outages, and the recovery.
import { setTimeout as sleep } from 'node:timers/promises'

const COMMON_QUESTIONS = ['When do you open?', 'How do I return a chair?', 'Do you deliver on Saturdays?']

const PACE = { refusalDelay: 20, chunkDelay: 60 }
/** @type {import('llm-breakwater/testing').MockOptions} */
export const PRIMARY = { model: 'cheap-model', latency: [100, 300], ...PACE, limits: { rpm: 3000, burst: 50 } }
/** @type {import('llm-breakwater/testing').MockOptions} */
export const BACKUP = { model: 'dear-model', latency: [300, 600], ...PACE, limits: { rpm: 1800, burst: 30 } }

let orders = 0

const newQuestion = () => `Where is order ${++orders}?`

/**
 * Every other customer asks something that has been asked before, so the cache can answer it in an outage.
 * @param {number} customer
 */
const usualQuestion = (customer) =>
  customer % 2 ? newQuestion() : COMMON_QUESTIONS[customer % COMMON_QUESTIONS.length]

/** @typedef {{ outcome: string, ms: number }} Visit Where the answer came from, and how soon. */

/**
 * @param {string} url
 * @param {string} message
 * @returns {Promise<Visit>}
 */
async function ask(url, message) {
  const start = performance.now()
  const headers = { 'content-type': 'application/json' }
  const response = await fetch(url, { method: 'POST', headers, body: JSON.stringify({ message }) })
  const { source } = /** @type {{ source: string }} */ (await response.json())
  const outcome = response.ok ? `from the ${source}` : `failed with ${response.status}`
  return { outcome, ms: performance.now() - start }
}

/** @param {Visit[]} visits */
function printOutcomes(visits) {
  for (const outcome of new Set(visits.map((visit) => visit.outcome))) {
    const times = visits.filter((visit) => visit.outcome === outcome).map(({ ms }) => ms)
    const median = times.sort((a, b) => a - b)[Math.floor(times.length / 2)]
    console.log(`    ${times.length} ${outcome}, half of them within ${Math.ceil(median)} ms`)
  }
}

/**
 * @param {string} url The app's chat route.
 * @param {Record<'primary' | 'backup', import('llm-breakwater/testing').MockProvider>} mocks
 * @param {() => boolean} recovered
 * @param {number} stretch Multiplies the length of each phase.
 */
export async function driveTraffic(url, mocks, recovered, stretch) {
  /**
   * @param {string} title
   * @param {{ perSecond: number, seconds: number, until?: () => boolean, question?: typeof usualQuestion }} load
   */
  async function phase(title, { perSecond, seconds, until = () => true, question = usualQuestion }) {
    console.log(`\n${title}`)
    const before = Object.values(mocks).map(({ stats }) => ({ ...stats }))
    const start = performance.now()
    const answers = []
    while (answers.length < perSecond * seconds * stretch || !until()) {
      answers.push(ask(url, question(answers.length)))
      const early = start + (answers.length * 1000) / perSecond - performance.now()
      if (early > 0) await sleep(early)
    }
    const visits = await Promise.all(answers)
    console.log(`  ${visits.length} customers in ${((performance.now() - start) / 1000).toFixed(1)} s:`)
    printOutcomes(visits)
    for (const [index, [name, { stats }]] of Object.entries(mocks).entries()) {
      /** @param {keyof typeof stats} key */
      const seen = (key) => stats[key] - before[index][key]
      const refusals = `${seen('rateLimited')} rate limited, ${seen('failed')} failed`
      console.log(`  ${name}: ${seen('received')} requests, ${refusals}`)
    }
  }

  await phase('A quiet spell', { perSecond: 20, seconds: 1 })
  const rush = { perSecond: 160, seconds: 5, question: newQuestion }
  await phase('A rush: 160 a second, and the providers take 50 and 30', rush)
  mocks.primary.set({ outage: 503 })
  await phase('An outage: the primary answers 503', { perSecond: 20, seconds: 2 })
  mocks.backup.set({ outage: 503 })
  await phase('The backup is down too', { perSecond: 40, seconds: 1.5 })
  for (const mock of Object.values(mocks)) mock.set({ outage: undefined })
  await phase('The providers are back', { perSecond: 20, seconds: 1.5, until: recovered })
}
