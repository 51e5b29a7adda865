import assert from 'node:assert/strict'
import { once } from 'node:events'
import { mkdtemp, rm, writeFile } from 'node:fs/promises'
import http from 'node:http'
import net from 'node:net'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { pipeline } from 'node:stream'
import { test } from 'node:test'
import { gzipSync } from 'node:zlib'
import { ProtectedClient } from 'llm-breakwater'
import { certificate } from './support/certificates.mjs'
import { inChild } from './support/child.mjs'
import { failureOf, inTurn, messages, request, single, startMock } from './support/setup.mjs'

const ANSWER = '{"choices":[{"message":{"content":"ok"}}]}'
const authority = certificate()

/** For a child process: each endpoint's answer, or its error. */
const callEach = (endpoints) =>
  Promise.all(
    endpoints.map(async (endpoint) => {
      try {
        return await new ProtectedClient({ ...endpoint, maxRetries: 0 }).chatCompletion(messages)
      } catch (error) {
        return `${error.code ?? error.name} ${error.message}`
      }
    }),
  )

async function bundleOf(t, ...certificates) {
  const folder = await mkdtemp(join(tmpdir(), 'breakwater-'))
  t.after(() => rm(folder, { recursive: true }))
  await writeFile(join(folder, 'ca.pem'), certificates.map(({ cert }) => cert).join('\n'))
  return join(folder, 'ca.pem')
}

/** A proxy that takes every request to `mock`, whatever its host. */
async function startProxy(t, mock) {
  const { port } = new URL(mock.baseURL)
  const seen = []
  const note = ({ method, url, headers }) => seen.push([method, url, headers['proxy-authorization']])
  const server = http.createServer((req, res) => {
    note(req)
    const options = { host: '127.0.0.1', port, path: new URL(req.url).pathname, method: 'POST', headers: req.headers }
    req.pipe(http.request(options, (reply) => reply.pipe(res.writeHead(reply.statusCode, reply.headers))))
  })
  server.on('connect', (req, socket) => {
    note(req)
    socket.write('HTTP/1.1 200 OK\r\n\r\n')
    pipeline(socket, net.connect(port, '127.0.0.1'), socket, () => {})
  })
  t.after(() => server.close().closeAllConnections())
  await once(server.listen(0, '127.0.0.1'), 'listening')
  return { host: `127.0.0.1:${server.address().port}`, seen }
}

test('a reply may be gzipped, or start with a BOM or blank lines', async (t) => {
  const { client, mock } = await single(t, { maxRetries: 0 })
  mock.script({ content: 'ok', gzip: true }, { body: `\uFEFF${ANSWER}` }, { body: `\n\n\r\n${ANSWER}\n` })
  assert.deepEqual(await inTurn(client, 3), ['ok', 'ok', 'ok'])
})

test('a reply past the limits of size or nesting is refused', async (t) => {
  const { client, mock } = await single(t, { maxRetries: 0 })
  const nested = (depth) => ({ body: `{"deep":${'['.repeat(depth)}${']'.repeat(depth)},${ANSWER.slice(1)}` })
  mock.script(nested(255), nested(256), nested(1e6))
  assert.deepEqual(await inTurn(client, 3), ['ok', 'EUPSTREAM', 'EUPSTREAM'])
  mock.script({ body: gzipSync(Buffer.alloc(129 * 2 ** 20, ' '), { level: 1 }), headers: { 'content-encoding': 'gzip' } })
  const patient = new ProtectedClient(mock.endpoint)
  await assert.rejects(patient.chatCompletion(request), { code: 'EUPSTREAM', message: /128 MiB/, attempts: 1 })
})

test('a redirect is not followed, and the error says what to change', async (t) => {
  const elsewhere = await startMock(t)
  const { client } = await single(t, {}, { reply: { redirect: `${elsewhere.baseURL}/chat/completions` } })
  await assert.rejects(client.chatCompletion(request), { code: 'EUPSTREAM', statusCode: 307, message: /baseURL/ })
  assert.equal(elsewhere.stats.connections, 0)
})

test('a refused connection is ENETWORK, and shows nothing of the URL', async (t) => {
  // The near end of a connection is a port that is ours, and on which nothing listens.
  const socket = net.connect({ port: new URL((await startMock(t)).baseURL).port, host: '127.0.0.1' })
  t.after(() => socket.destroy())
  await once(socket.on('error', () => {}), 'connect')
  const baseURL = `http://127.0.0.1:${socket.localPort}/v1?key=secret`
  const error = await failureOf(new ProtectedClient({ baseURL, model: 'm', baseDelay: 1 }).chatCompletion(request))
  assert.deepEqual([error.code, error.attempts], ['ENETWORK', 6])
  assert.match(error.message, /refused/i)
  assert.doesNotMatch(error.message, /secret/)
})

test('clients share connections', async (t) => {
  const mock = await startMock(t)
  for (let round = 0; round < 20; round++) await new ProtectedClient(mock.endpoint).chatCompletion(messages)
  assert.ok(mock.stats.connections <= 5, `${mock.stats.connections}`)
})

test('a reset on a reused socket is sent again once, and counts for nothing', async (t) => {
  const { client, mock, seen } = await single(t, { maxRetries: 0 })
  await inTurn(client, 3)
  mock.script({ fault: 'reset' })
  assert.equal((await client.chatCompletion(request)).meta.attempts, 1)
  assert.deepEqual([mock.stats.received, seen('retry'), client.getStatus().providers[0].failures], [5, [], 0])
  await inTurn(client, 3)
  mock.set({ outage: { fault: 'reset' } })
  assert.deepEqual([await inTurn(client, 1), mock.stats.received], [['ENETWORK'], 10])
})

test('a 408 that a server writes to an idle socket is not taken for the next reply', async (t) => {
  const server = http.createServer((req, res) => req.resume().on('end', () => res.end(ANSWER)))
  await once(server.listen(0, '127.0.0.1'), 'listening')
  t.after(() => (server.close(), server.closeAllConnections()))
  const baseURL = `http://127.0.0.1:${server.address().port}`
  const client = new ProtectedClient({ baseURL, model: 'm', maxRetries: 0 })
  const [[socket]] = await Promise.all([once(server, 'connection'), client.chatCompletion(messages)])
  await new Promise((resolve) => socket.end('HTTP/1.1 408 Request Timeout\r\nconnection: close\r\n\r\n', resolve))
  // A round trip on another socket, after which the engine has seen those bytes arrive.
  await inTurn((await single(t)).client, 1)
  assert.deepEqual(await inTurn(client, 1), ['ok'])
})

test('TLS trusts what Node trusts, with no CA bundle in the system', async (t) => {
  const selfSigned = certificate()
  const staleSelfSigned = certificate({ expired: true })
  const foreignSelfSigned = certificate({ host: 'other.test' })
  const cases = [
    [certificate({ issuer: authority }), /^echo/],
    [selfSigned, /^echo/],
    [certificate({ issuer: authority, host: 'other.test' }), /^ENETWORK.*name/i],
    [foreignSelfSigned, /^ENETWORK.*name/i],
    [certificate({ issuer: authority, expired: true }), /^ENETWORK.*expired/i],
    [staleSelfSigned, /^ENETWORK.*expired/i],
    [certificate({ issuer: certificate() }), /^ENETWORK.*certificate/],
    [certificate(), /^ENETWORK.*certificate/],
  ]
  const mocks = await Promise.all(cases.map(([{ key, cert }]) => startMock(t, { tls: { key, cert } })))
  const endpoints = mocks.map(({ endpoint }) => endpoint)
  const [extra, empty] = [await bundleOf(t, authority, selfSigned, staleSelfSigned, foreignSelfSigned), await bundleOf(t)]
  const bare = { SSL_CERT_FILE: empty, SSL_CERT_DIR: empty }
  const outcomes = await inChild(callEach, endpoints, { ...bare, NODE_EXTRA_CA_CERTS: extra })
  cases.forEach(([, expected], index) => assert.match(outcomes[index], expected))
  for (const outcome of await inChild(callEach, endpoints, bare)) assert.match(outcome, /^ENETWORK.*certificate/)
  assert.deepEqual(mocks.map(({ stats }) => stats.received), [1, 1, 0, 0, 0, 0, 0, 0])
})

test('the proxy variables work in either case, with credentials, and never for loopback', async (t) => {
  const { key, cert } = certificate({ issuer: authority, host: 'provider.test' })
  const NODE_EXTRA_CA_CERTS = await bundleOf(t, authority)
  const credentials = `Basic ${btoa('me:p@ss')}`
  const cases = [
    ['http', 'HTTP_PROXY', 'http://', ['POST', 'http://provider.test/v1/chat/completions', undefined]],
    ['http', 'http_proxy', 'http://me:p%40ss@', ['POST', 'http://provider.test/v1/chat/completions', credentials]],
    ['https', 'https_proxy', '', ['CONNECT', 'provider.test:443', undefined]],
    ['https', 'HTTPS_PROXY', 'http://me:p%40ss@', ['CONNECT', 'provider.test:443', credentials]],
    ['https', 'ALL_PROXY', 'http://', ['CONNECT', 'provider.test:443', undefined]],
  ]
  for (const [scheme, variable, prefix, expected] of cases) {
    const [mock, local] = [await startMock(t, scheme === 'https' ? { tls: { key, cert } } : {}), await startMock(t)]
    const { host, seen } = await startProxy(t, mock)
    const endpoints = [{ ...mock.endpoint, baseURL: `${scheme}://provider.test/v1` }, local.endpoint]
    const env = { [variable]: prefix + host, NO_PROXY: 'other.test', NODE_EXTRA_CA_CERTS }
    assert.deepEqual(await inChild(callEach, endpoints, env), ['echo: hi', 'echo: hi'])
    assert.deepEqual(seen, [expected])
    if (scheme === 'https') assert.equal(mock.requests[0].headers['proxy-authorization'], undefined)
  }
})

test('a proxy that cannot be used is an error at construction, unless NO_PROXY exempts the host', async () => {
  const construct = () =>
    ['provider.test', 'api.exempt.test'].map((host) => {
      try {
        return new ProtectedClient({ baseURL: `https://${host}` }).getStatus().state
      } catch (error) {
        return error.message
      }
    })
  const [proxied, exempt] = await inChild(construct, null, { HTTPS_PROXY: 'socks5://proxy.test', no_proxy: '.exempt.test' })
  assert.match(proxied, /HTTPS_PROXY/)
  assert.equal(exempt, 'closed')
})

test('NO_PROXY takes hosts, domains, ports, address ranges and *', async () => {
  // A proxy that cannot be used shows whether it would be, and nothing is called.
  const isExempt = (cases) =>
    cases.map(([host, list]) => {
      process.env.NO_PROXY = list
      try {
        return Boolean(new ProtectedClient({ baseURL: `https://${host}` }))
      } catch {
        return false
      }
    })
  const cases = [
    ['api.one.test', 'other.test, api.one.test', true],
    ['api.one.test', 'one.test', true],
    ['api.one.test', '*.one.test', true],
    ['api.one.test', 'ONE.test', true],
    ['api.one.test:8443', 'api.one.test:8443', true],
    ['api.one.test:8443', 'api.one.test:9000', false],
    ['api.one.test', 'other.test one.test:443', true],
    ['[2001:db8::7]', '2001:db8::/32', true],
    ['[2001:db8::7]', '[2001:db8::7]', true],
    ['[2001:db8::7]:8443', '[2001:db8::7]:8443', true],
    ['api.none.test', 'one.test', false],
    ['192.0.2.7', '192.0.2.0/24', true],
    ['192.0.2.7', '198.51.100.0/24', false],
    ['api.one.test', '*', true],
    ['192.0.2.7', '*', true],
  ]
  const outcomes = await inChild(isExempt, cases, { HTTPS_PROXY: 'socks5://proxy.test' })
  assert.deepEqual(cases.map(([host, list], index) => [host, list, outcomes[index]]), cases)
})
