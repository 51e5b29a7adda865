import assert from 'node:assert/strict'
import { test } from 'node:test'
import { startExample } from './support/example.mjs'

test('the conversation passes through all four providers, then traffic returns and spills', async (t) => {
  const { code, stdout, stderr } = await startExample(t, 'failover').ended
  assert.deepEqual([code, stderr], [0, ''])
  const speakers = [...stdout.matchAll(/(\w+): echo: /g)].map(([, name]) => name)
  assert.deepEqual(speakers, ['DeepSeek', 'Claude', 'GPT', 'Gemini'])
  const [returned, spilled] = [...stdout.matchAll(/DeepSeek (\d+), Claude (\d+)/g)].map((row) =>
    row.slice(1).map(Number),
  )
  assert.ok(returned[0] > returned[1], stdout)
  assert.ok(spilled[0] >= 50 && spilled[1] > 0, stdout)
})

test('--live with no key says what to set', async (t) => {
  const { code, stderr } = await startExample(t, 'failover', ['--live']).ended
  assert.equal(code, 2)
  assert.match(stderr, /DEEPSEEK_API_KEY/)
})
