// npm start: the shop against mock providers, through a rush and an outage. With --live: a real provider, no load.
import { once } from 'node:events'
import { parseArgs } from 'node:util'
import { ProtectedClient } from 'llm-breakwater'
import { startMockProvider } from 'llm-breakwater/testing'
import { createApp } from './app.mjs'
import { BACKUP, driveTraffic, PRIMARY } from './traffic.mjs'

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
  client.on('open', ({ provider, error }) => console.log(`  circuit open: ${error?.message ?? provider}`))
  client.on('halfOpen', ({ provider }) => console.log(`  circuit half-open: one call may try ${provider}`))
  client.on('close', ({ provider }) => console.log(`  circuit closed: ${provider}`))
  client.on('alert', (report) => console.log(`  alert: ${report.rateLimitErrors} 429s, ${report.failedRequests} failed`))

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
const printPages = (origin) => console.log(`Dashboard: ${origin}/llm\nMetrics:   ${origin}/metrics`)

async function serveLive() {
  const { OPENAI_API_KEY, OPENAI_MODEL, PORT = '3000' } = process.env
  if (!OPENAI_API_KEY || !OPENAI_MODEL) {
    console.error('--live needs OPENAI_API_KEY and OPENAI_MODEL, and OPENAI_BASE_URL for a provider other than OpenAI.')
    process.exit(2)
  }
  // With no endpoint given, the client reads the key and the base URL from the environment.
  const { origin } = await openShop({ model: OPENAI_MODEL.trim() }, Number(PORT))
  console.log(`The shop is open. Try:\n  curl ${origin}/chat -H 'content-type: application/json' -d '{"message": "Hello"}'`)
  printPages(origin)
}

/** @param {boolean} cycles */
async function runDemo(cycles) {
  const [primary, backup] = await Promise.all([startMockProvider(PRIMARY), startMockProvider(BACKUP)])
  const providers = [
    { name: 'primary', ...primary.endpoint, price: { input: 0.3, output: 1.2 } },
    { name: 'backup', ...backup.endpoint, price: { input: 3, output: 15 } },
  ]
  const { client, server, origin } = await openShop({ providers }, Number(process.env.PORT ?? 0))
  const recovered = () => client.getStatus().providers[0].state === 'closed'
  const drive = (/** @type {number} */ stretch) => driveTraffic(`${origin}/chat`, { primary, backup }, recovered, stretch)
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
