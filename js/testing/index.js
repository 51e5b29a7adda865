// The mock provider's server. nock and msw cannot see requests made from Rust, so tests need a real socket.
'use strict'
const { once } = require('node:events')
const http = require('node:http')
const https = require('node:https')
const { setTimeout: sleep } = require('node:timers/promises')
const { checkBehaviour, checkOptions, toReply } = require('./options.js')
const { Provider } = require('./provider.js')

/** @import { MockOptions, MockProvider } from './index.js' */

// Thousands of connections may arrive at once, and one that the kernel drops is tried again a second later.
const BACKLOG = 8192
const POLL_MS = 2

/**
 * @param {MockOptions} [options]
 * @returns {Promise<MockProvider>}
 */
async function startMockProvider(options = {}) {
  checkOptions(options)
  const { apiKey, acceptsKey, model = 'mock-model', record = 1000, port = 0, tls, strict = false, ...behaviour } = options
  const isItsKey = apiKey === undefined ? undefined : (/** @type {string} */ key) => key === apiKey
  const provider = new Provider({ acceptsKey: acceptsKey ?? isItsKey, model, record: record || 0, strict })
  provider.set(behaviour)

  const server = tls ? https.createServer(tls) : http.createServer()
  // Closing idle connections would race with their reuse, and add faults that no test asked for.
  server.keepAliveTimeout = 0
  server.on('connection', () => provider.stats.connections++)
  server.on('request', (req, res) => {
    /** @type {Buffer[]} */
    const parts = []
    req.on('data', (/** @type {Buffer} */ part) => parts.push(part))
    req.on('end', () => provider.handle(req, (parts.length === 1 ? parts[0] : Buffer.concat(parts)).toString(), res))
  })
  await once(server.listen({ host: '127.0.0.1', port, backlog: BACKLOG }), 'listening')

  const address = /** @type {import('node:net').AddressInfo} */ (server.address())
  const baseURL = `${tls ? 'https' : 'http'}://127.0.0.1:${address.port}/v1`
  // Clients share a queue by address and key. A key of its own keeps a mock clear of an earlier one on the same port.
  const endpoint = { baseURL, apiKey: apiKey ?? `mock-key-${crypto.randomUUID()}`, model }
  return {
    baseURL,
    apiKey: endpoint.apiKey,
    endpoint,
    requests: provider.requests,
    stats: provider.stats,
    script: (...replies) => void provider.scripted.push(...replies.map(toReply)),
    set(changes) {
      checkBehaviour(changes)
      provider.set(changes)
    },
    async until(condition, timeout = 5000) {
      const deadline = performance.now() + timeout
      while (!condition(provider.stats)) {
        if (performance.now() > deadline) {
          throw new Error(`Waited ${timeout} ms for ${condition}; the mock has seen ${JSON.stringify(provider.stats)}`)
        }
        await sleep(POLL_MS)
      }
    },
    close: () =>
      new Promise((resolve) => {
        server.close(() => resolve())
        server.closeAllConnections()
      }),
  }
}

module.exports = { startMockProvider }
