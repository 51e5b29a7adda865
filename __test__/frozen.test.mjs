// A laptop's lid, a debugger or a serverless platform can stop the process while its answers arrive.
import assert from 'node:assert/strict'
import { test } from 'node:test'
import { assertAnswered, startMember } from './support/fleet.mjs'
import { held, sleep, startMock } from './support/setup.mjs'

const TIMEOUT = 2000
const CALLS = 12
const skip = process.platform === 'win32' && 'Windows has no SIGSTOP'

test('answers that came while the process was frozen are read, and nobody is blamed', { skip }, async (t) => {
  const { reply, release } = held()
  const mock = await startMock(t, { reply })
  const member = await startMember(t, { ...mock.endpoint, timeout: TIMEOUT }, { early: true })
  const calls = Promise.all([member.burst(CALLS / 2), member.burst(CALLS / 2, { request: { stream: true } })])
  await mock.until(({ inFlight }) => inFlight === CALLS)

  member.child.kill('SIGSTOP')
  await sleep(100)
  release()
  await sleep(TIMEOUT + 500)
  member.child.kill('SIGCONT')

  assertAnswered(await calls)
  assert.equal(mock.stats.received, CALLS)
  const [{ state, failures }] = (await member.status()).providers
  assert.deepEqual([state, failures], ['closed', 0])
})
