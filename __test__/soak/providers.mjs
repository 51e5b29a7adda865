// Mock providers that move between good and bad spells.
import { setTimeout } from 'node:timers/promises'
import { startMockProvider } from '../../js/testing/index.mjs'
import { answerTo, vectorOf } from './answers.mjs'
import { seeded } from './random.mjs'

const EVENTS = { 'content-type': 'text/event-stream' }
const noise = (random) => Buffer.from(Array.from({ length: random.between(0, 200) }, () => random.between(0, 255)))

/** @type {((random: any, request: any) => unknown)[]} */
const FAULTS = [
  (random) => random.pick([400, 404, 408, 429, 500, 502, 503, 529]),
  (random) => ({ status: 429, headers: { 'retry-after-ms': random.pick(['20', '200', '-1', 'soon']) } }),
  (_, { headers }) => ({ status: 401, error: { message: `Bad key ${headers['x-api-key'] ?? headers.authorization}` } }),
  (random) => ({ fault: random.pick(['reset', 'hang']) }),
  (random, { prompt }) => ({
    content: answerTo(prompt),
    fault: random.pick(['stall', 'cut', 'end', 'error']),
    after: random.between(0, 1),
  }),
  (random) => ({ status: random.pick([200, 500]), body: noise(random) }),
  (random) => ({ body: noise(random), headers: { 'content-encoding': 'gzip' } }),
  (random) => ({ body: random.pick(['', 'null', '{"choices":[]}', '<html>Sign in</html>', '['.repeat(5000)]) }),
  (random) => ({ body: Buffer.concat([Buffer.from('data: {'), noise(random), Buffer.from('\n\n')]), headers: EVENTS }),
]

/** `faults` is the share of requests that get one of the above. */
const SPELLS = [
  ...Array.from({ length: 5 }, () => ({ faults: 0.03 })),
  { faults: 0.4 },
  { outage: 503 },
  { outage: { fault: 'reset' } },
  { outage: { fault: 'hang' } },
  { limits: { rpm: 1800, burst: 10, retryAfter: true } },
  { limits: { maxConcurrent: 2 } },
  { latency: [50, 900] },
]

function goodReply({ path, prompt, body }) {
  if (!path.endsWith('/embeddings')) return answerTo(prompt)
  return { body: { object: 'list', data: [{ index: 0, embedding: vectorOf(body.input) }] } }
}

async function startProvider(seed, name, api) {
  const mock = await startMockProvider({ record: false })
  const [weather, random] = [seeded(seed, name, 'spells'), seeded(seed, name, 'faults')]
  const enter = ({ faults = 0, outage, limits, latency = [1, 40] }) => {
    const reply = (request) => (random.chance(faults) ? random.pick(FAULTS)(random, request) : goodReply(request))
    mock.set({ reply, outage, limits, latency, chunkDelay: 1 })
  }
  enter({})

  /** Ends in calm. */
  async function misbehave(signal) {
    while (!signal.aborted) {
      enter(weather.pick(SPELLS))
      await setTimeout(weather.between(500, 4000), undefined, { signal }).catch(() => {})
    }
    enter({})
  }
  return { mock, misbehave, endpoint: { ...mock.endpoint, name, api } }
}

export function startProviders(seed) {
  const apis = { first: 'openai', second: 'openai', claude: 'anthropic' }
  return Promise.all(Object.entries(apis).map(([name, api]) => startProvider(seed, name, api)))
}
