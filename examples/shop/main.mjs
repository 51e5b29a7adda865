// npm start: the shop against a mock provider, through a rush and an outage. With --live: a real provider, no load.
import { once } from 'node:events'
import { parseArgs } from 'node:util'
import { ProtectedClient } from 'llm-breakwater'
import { startMockProvider } from 'llm-breakwater/testing'
import { createApp } from './app.mjs'
import { driveTraffic, PROVIDER } from './traffic.mjs'

/**
 * @param {import('llm-breakwater').Endpoint} endpoint
 * @param {number} port
 */
async function openShop(endpoint, port) {
  const client = new ProtectedClient({
    ...endpoint,
    preset: 'realtime',
    circuitBreaker: { resetTimeout: 1000, rollingCountTimeout: 2000, cacheCapacity: 500 },
    fallback: 'Our assistant is away for a moment. Please try again shortly.',
  })
  client.on('open', ({ error }) => console.log(`  circuit open: ${error?.message}`))
  client.on('halfOpen', () => console.log('  circuit half-open: one call may try'))
  client.on('close', () => console.log('  circuit closed'))

  const server = createApp(client).listen(port, '127.0.0.1')
  await once(server, 'listening')
  const address = /** @type {import('node:net').AddressInfo} */ (server.address())
  return { client, server, url: `http://127.0.0.1:${address.port}/chat` }
}

async function serveLive() {
  const { OPENAI_API_KEY, OPENAI_MODEL, PORT = '3000' } = process.env
  if (!OPENAI_API_KEY || !OPENAI_MODEL) {
    console.error('--live needs OPENAI_API_KEY and OPENAI_MODEL, and OPENAI_BASE_URL for a provider other than OpenAI.')
    process.exit(2)
  }
  // With no endpoint given, the client reads the key and the base URL from the environment.
  const { url } = await openShop({ model: OPENAI_MODEL.trim() }, Number(PORT))
  console.log(`The shop is open. Try:\n  curl ${url} -H 'content-type: application/json' -d '{"message": "Hello"}'`)
}

async function runDemo() {
  const mock = await startMockProvider(PROVIDER)
  const { client, server, url } = await openShop(mock.endpoint, 0)
  console.log(`The shop is at ${url}, and its provider is a mock.`)
  await driveTraffic(url, mock, () => client.getStatus().state === 'closed')
  console.log('\nReport (an answer from the fallback counts as a failure)')
  console.log(client.monitor.getReport())
  server.close()
  await mock.close()
}

const { values } = parseArgs({ options: { live: { type: 'boolean' } } })
await (values.live ? serveLive() : runDemo())
