import assert from 'node:assert/strict'
import { test } from 'node:test'
import { startExample } from './support/example.mjs'

test('the batch uses all three regions, outlives its first tokens, and loses nothing', async (t) => {
  const { code, stdout, stderr } = await startExample(t, 'regions').ended
  assert.deepEqual([code, stderr], [0, ''])
  const [, tokens, ...shares] = /1000 of 1000 answered with (\d+) tokens: \S+ (\d+), \S+ (\d+), \S+ (\d+)/.exec(stdout).map(Number)
  assert.ok(tokens >= 6 && shares.every((share) => share >= 30), stdout)
})
