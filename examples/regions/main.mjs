// A batch over three regions with unequal, unannounced quotas and tokens that expire. One goes down midway. On mocks.
import { randomUUID } from 'node:crypto'
import { ProtectedClient } from 'llm-breakwater'
import { startMockProvider } from 'llm-breakwater/testing'

const CALLS_A_SECOND = { 'us-east-1': 100, 'eu-west-1': 60, 'ap-south-1': 30 }
const TOKEN_LIFE_MS = 2000
const ITEMS = 1000

/** When each token expires. @type {Map<string, number>} */
const issued = new Map()

/** Stands in for `getTokenProvider({ region })` of @aws/bedrock-token-generator. */
function tokenProvider() {
  let token = ''
  return async () => {
    if ((issued.get(token) ?? 0) < Date.now() + TOKEN_LIFE_MS / 4) {
      token = randomUUID()
      issued.set(token, Date.now() + TOKEN_LIFE_MS)
    }
    return token
  }
}

const regions = await Promise.all(
  Object.entries(CALLS_A_SECOND).map(async ([name, limit]) => ({
    name,
    mock: await startMockProvider({
      latency: 200,
      limits: { rpm: 60 * limit, burst: limit, headers: false },
      acceptsKey: (token) => (issued.get(token) ?? 0) > Date.now(),
    }),
  })),
)

const client = new ProtectedClient({
  providers: regions.map(({ name, mock }) => ({
    name,
    pool: 'claude',
    provider: 'bedrock',
    baseURL: mock.baseURL,
    apiKey: tokenProvider(),
    model: 'anthropic.claude-sonnet-5',
  })),
})
client.on('open', ({ provider }) => console.log(`${provider} drops out.`))
client.on('close', ({ provider }) => console.log(`${provider} is back.`))

setTimeout(() => regions[0].mock.set({ outage: 503 }), 2000)
setTimeout(() => regions[0].mock.set({ outage: undefined }), 2800)

/** @type {(string | undefined)[]} */
const answeredBy = []
/** @param {number} from */
const tally = (from) => regions.map(({ name }) => `${name} ${answeredBy.slice(from).filter((by) => by === name).length}`).join(', ')
let printed = 0
const everySecond = setInterval(() => {
  console.log(`  ${tally(printed)}`)
  printed = answeredBy.length
}, 1000)

const documents = Array.from({ length: ITEMS }, (_, index) => `Document ${index}`)
const results = client.batch(documents, {
  request: (text) => ({ messages: [{ role: 'user', content: `Summarise: ${text}` }] }),
})
for await (const result of results) {
  if (result.error) console.error(result.item, result.error.message)
  else answeredBy.push(result.response.meta.provider)
}

clearInterval(everySecond)
console.log(`${answeredBy.length} of ${ITEMS} answered with ${issued.size} tokens: ${tally(0)}`)
await Promise.all(regions.map(({ mock }) => mock.close()))
