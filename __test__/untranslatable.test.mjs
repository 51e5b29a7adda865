import assert from 'node:assert/strict'
import { test } from 'node:test'
import { ProtectedClient } from '../index.mjs'
import { startMockProvider } from '../js/testing/index.mjs'

test("a first provider that cannot take a request does not hide the backup's outage", async (t) => {
  const mock = await startMockProvider({ outage: 503 })
  t.after(mock.close)
  const providers = [
    { ...mock.endpoint, name: 'claude', api: 'anthropic' },
    { ...mock.endpoint, name: 'backup' },
  ]
  const client = new ProtectedClient({ providers, maxRetries: 0 })
  const embed = (options) => client.embeddings({ model: 'mock-model', input: 'Hello' }, options)

  await assert.rejects(embed(), { code: 'EUPSTREAM', provider: 'backup' })
  client.openCircuit('backup')
  await assert.rejects(embed(), { code: 'EOPENBREAKER', provider: 'backup' })
  await assert.rejects(embed({ providers: ['claude'] }), { code: 'EINVALID', provider: 'claude' })
})
