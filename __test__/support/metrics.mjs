import { once } from 'node:events'
import { createServer } from 'node:http'
import { ProtectedClient } from 'llm-breakwater'
import { startMockProvider } from 'llm-breakwater/testing'

export const ASK = { messages: [{ role: 'user', content: 'Where is the secret parcel?' }] }

/** A client with a mock for each entry of `providers`, which maps a name to that provider's options. */
export async function startClient(t, options, providers = { main: {} }) {
  const mocks = {}
  for (const name in providers) {
    mocks[name] = await startMockProvider()
    t.after(mocks[name].close)
  }
  const entries = Object.entries(providers).map(([name, more]) => ({ name, ...mocks[name].endpoint, ...more }))
  return { client: new ProtectedClient({ providers: entries, baseDelay: 1, ...options }), ...mocks, mocks }
}

/** A server on loopback that closes with the test. */
export async function serve(t, handler) {
  const server = createServer(handler).listen(0, '127.0.0.1')
  await once(server, 'listening')
  t.after(() => server.close().closeAllConnections())
  const host = `127.0.0.1:${server.address().port}`
  return { server, host, origin: `http://${host}` }
}

/** The series of a scrape that are not zero, without their prefix and quotes: `calls_total{provider=main,...}`. */
export function seriesOf(text) {
  const lines = text.split('\n').filter((line) => line && !line.startsWith('#'))
  const pairs = lines.map((line) => line.replaceAll('"', '').match(/^llm_breakwater_(.*) (\S+)$/))
  return Object.fromEntries(pairs.map(([, name, value]) => [name, Number(value)]).filter(([, value]) => value !== 0))
}
