// npm start: the shop against mock providers, through a rush and an outage. With --live: a real provider, no load.
import { once } from 'node:events'
import { parseArgs } from 'node:util'
import { ProtectedClient } from 'llm-breakwater'
import { startMockProvider } from 'llm-breakwater/testing'
import { createApp } from './app.mjs'
import { BACKUP, driveTraffic, PRIMARY } from './traffic.mjs'

/** The preset lets a call wait 10 s, which is longer than the demo's whole rush. */
const DEMO_MAX_WAIT = 1500
/** An error with the same code is printed no more often than this. */
const REPEAT_AFTER = 10_000

/** @param {ProtectedClient} client */
function printEvents(client) {
  // A circuit opens again after every trial that fails, so only an outage's first opening and trial are printed.
  /** @type {Map<string, number>} */
  const openings = new Map()
  client.on('open', ({ provider, error }) => {
    if (!openings.has(provider)) console.log(`  circuit open: ${error?.message ?? provider}`)
    openings.set(provider, (openings.get(provider) ?? 0) + 1)
  })
  client.on('halfOpen', ({ provider }) => {
    if (openings.get(provider) === 1) console.log(`  circuit half-open: one call at a time may try ${provider}`)
  })
  client.on('close', ({ provider }) => {
    console.log(`  circuit closed: ${provider} passed trial ${openings.get(provider)}`)
    openings.delete(provider)
  })
  client.on('alert', ({ rateLimitErrors, failedRequests }) => {
    console.log(`  alert: ${rateLimitErrors} 429s, ${failedRequests} failed`)
  })
}

/** Customers get only a plain note, so the reason has to show here. @param {ProtectedClient} client */
function printFailures(client) {
  /** @type {Map<string, number>} */
  const printedAt = new Map()
  /** @param {import('llm-breakwater').ApiError} error */
  function print({ code, message }) {
    if (performance.now() - (printedAt.get(code) ?? -Infinity) < REPEAT_AFTER) return
    printedAt.set(code, performance.now())
    const advice = code === 'EAUTH' ? '\n  Check OPENAI_API_KEY, and that it is a key for OPENAI_BASE_URL.' : ''
    console.error(`  ${code}: ${message}${advice}`)
  }
  client.on('failure', print).on('reject', print)
}

/**
 * @param {import('llm-breakwater').ClientOptions} options
 * @param {number} port
 */
async function openShop(options, port) {
  const client = new ProtectedClient({
    ...options,
    preset: 'realtime',
    circuitBreaker: { resetTimeout: 1000, rollingCountTimeout: 2000, cacheCapacity: 500 },
    fallback: 'Our assistant is away for a moment. Please try again shortly.',
  })
  printEvents(client)

  const app = createApp(client)
  // This server listens on loopback alone. One that others can reach needs authentication in front of these two.
  app.use('/llm', client.dashboard())
  app.get('/metrics', (_req, res) => res.type('text/plain; version=0.0.4').send(client.monitor.toPrometheus()))

  const server = app.listen(port, '127.0.0.1')
  await once(server, 'listening')
  const address = /** @type {import('node:net').AddressInfo} */ (server.address())
  return { client, server, origin: `http://127.0.0.1:${address.port}` }
}

/** @param {string} origin */
const printPages = (origin) =>
  console.log(`Chat:      ${origin}/\nDashboard: ${origin}/llm\nMetrics:   ${origin}/metrics`)

async function serveLive() {
  const { OPENAI_API_KEY, OPENAI_MODEL, PORT = '3000' } = process.env
  if (!OPENAI_API_KEY || !OPENAI_MODEL) {
    console.error('--live needs OPENAI_API_KEY and OPENAI_MODEL, and OPENAI_BASE_URL for a provider other than OpenAI.')
    process.exit(2)
  }
  // With no endpoint given, the client reads the key and the base URL from the environment.
  const { client, origin } = await openShop({ model: OPENAI_MODEL.trim() }, Number(PORT))
  printFailures(client)
  console.log('The shop is open. Try:')
  console.log(`  curl ${origin}/chat -H 'content-type: application/json' -d '{"message": "Hello"}'`)
  printPages(origin)
}

/** @param {boolean} cycles */
async function runDemo(cycles) {
  const [primary, backup] = await Promise.all([startMockProvider(PRIMARY), startMockProvider(BACKUP)])
  const providers = [
    { name: 'primary', ...primary.endpoint, price: { input: 0.3, output: 1.2 } },
    { name: 'backup', ...backup.endpoint, price: { input: 3, output: 15 } },
  ]
  const { client, server, origin } = await openShop({ providers, maxWait: DEMO_MAX_WAIT }, Number(process.env.PORT ?? 0))
  const recovered = () => client.getStatus().providers[0].state === 'closed'
  /** @param {number} stretch */
  const drive = (stretch) => driveTraffic(`${origin}/chat`, { primary, backup }, recovered, stretch)
  function report() {
    console.log('\nReport (an answer from the fallback counts as a failure)')
    console.log(client.monitor.getReport())
  }

  console.log(`The shop is at ${origin}, and its two providers are mocks.`)
  printPages(origin)
  if (cycles) {
    process.once('SIGINT', () => (report(), process.exit()))
    for (;;) {
      // Slower than the single run, so that there is time to watch each phase.
      await drive(5)
      console.log(`\nAgain, until Ctrl-C. Watch it at ${origin}/llm`)
    }
  }
  await drive(1)
  report()
  server.close()
  server.closeAllConnections()
  await Promise.all([primary.close(), backup.close()])
}

const { values } = parseArgs({ options: { live: { type: 'boolean' }, once: { type: 'boolean' } } })
await (values.live ? serveLive() : runDemo(!values.once && Boolean(process.stdout.isTTY) && !process.env.CI))
