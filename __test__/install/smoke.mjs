// Uses the package that is installed in the current folder, in the ways that differ between platforms.
import assert from 'node:assert/strict'
import { once } from 'node:events'
import { createRequire } from 'node:module'
import { resolve } from 'node:path'
import tls from 'node:tls'
import { Worker, isMainThread } from 'node:worker_threads'
import { certificate } from '../support/certificates.mjs'
import call from './app/call.cjs'

const require = createRequire(resolve('app.js'))
const [main, testing] = [require('llm-breakwater'), require('llm-breakwater/testing')]
await call(main, testing)

if (isMainThread) {
  // Ciphers, JSON escaping and checksums have code for each processor, and names go to the C library's resolver.
  const { key, cert } = certificate({ host: 'localhost' })
  tls.getCACertificates = () => [cert]
  const content = 'Où est "ma commande"? 订单 😀\n'.repeat(2000)
  const reply = ({ prompt }) => ({ content: prompt, gzip: true })
  const mock = await testing.startMockProvider({ tls: { key, cert }, reply })
  const client = new main.ProtectedClient({ ...mock.endpoint, baseURL: mock.baseURL.replace('127.0.0.1', 'localhost') })
  assert.equal(await client.chatCompletion([{ role: 'user', content }]), content)
  await mock.close()

  assert.deepEqual(await once(new Worker(new URL(import.meta.url)), 'exit'), [0])
}
