import assert from 'node:assert/strict'
import { execFile } from 'node:child_process'
import { test } from 'node:test'
import { fileURLToPath } from 'node:url'
import { promisify } from 'node:util'
import { startMockProvider } from '../js/testing/index.mjs'

const LIMIT = 128
const CALLS = 600
const skip = process.platform === 'win32' && 'Windows has no such limit'
const script = fileURLToPath(new URL('support/crowd.mjs', import.meta.url))

async function crowd(t, { providers = 1, ...settings }) {
  const mocks = await Promise.all(Array.from({ length: providers }, () => startMockProvider({ latency: 30 })))
  for (const mock of mocks) t.after(mock.close)
  const argument = JSON.stringify({ endpoints: mocks.map((mock) => mock.endpoint), calls: CALLS, ...settings })
  const args = ['-c', `ulimit -n ${LIMIT} && exec "$@"`, 'sh', process.execPath, script, argument]
  const { stdout } = await promisify(execFile)('sh', args, { timeout: 60_000 })
  assert.deepEqual(JSON.parse(stdout), { outcomes: { answered: CALLS }, events: [] })
  const received = mocks.reduce((sum, mock) => sum + mock.stats.received, 0)
  assert.equal(received, CALLS)
}

test('more calls at once than the process has file descriptors wait their turn', { skip }, (t) => crowd(t, {}))

test('so do streams', { skip }, (t) => crowd(t, { stream: true }))

test("calls to several providers share the descriptors, idle sockets' included", { skip }, (t) =>
  crowd(t, { providers: 4 }),
)

test('calls wait when the program around them holds nearly every descriptor', { skip }, (t) => crowd(t, { spare: 5 }))

test('calls wait when it holds all of them for a while', { skip }, (t) => crowd(t, { spare: 0, freeAfter: 300 }))
