import { ProtectedClient } from 'llm-breakwater'
import { startMockProvider } from 'llm-breakwater/testing'

/** A client with quick retries and two mocks: `first`, and `backup` with a model of its own. */
export async function withBackup(t, options = {}, endpoint = {}) {
  const first = await startMockProvider({ apiKey: 'first-key' })
  const backup = await startMockProvider({ apiKey: 'backup-key', model: 'backup-model' })
  t.after(() => Promise.all([first.close(), backup.close()]))
  const providers = [
    { ...first.endpoint, name: 'first', ...endpoint },
    { ...backup.endpoint, name: 'backup' },
  ]
  return { first, backup, client: new ProtectedClient({ providers, baseDelay: 1, ...options }) }
}

/** A client with quick retries and one mock. */
export async function withMock(t, options = {}) {
  const mock = await startMockProvider()
  t.after(mock.close)
  return { mock, client: new ProtectedClient({ ...mock.endpoint, baseDelay: 1, ...options }) }
}

/** A reply that never ends. `sent()` is how many of its chunks the mock has written. */
export function endless(text = 'word ', chunkDelay = 2) {
  let count = 0
  function* chunks() {
    for (; ; count++) yield text
  }
  return { reply: { chunks: chunks(), chunkDelay }, sent: () => count }
}

export async function collect(iterable, pick = (item) => item) {
  const items = []
  for await (const item of iterable) items.push(pick(item))
  return items
}
