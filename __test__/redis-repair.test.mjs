// A fleet gets over what others put in its Redis, and over a block that is no longer true.
import assert from 'node:assert/strict'
import { describe } from 'node:test'
import { assertAnswered, assertSharesOneSlot, fleetTest, mockFor, redisFor } from './support/fleet.mjs'
import { startFleet, startMember, until } from './support/fleet.mjs'

/** Flips one bit of the item at `index`, `offset` bytes in; from its end, if that is negative. */
const FLIP = `
  local item = redis.call('LINDEX', KEYS[1], ARGV[1])
  local at = tonumber(ARGV[2]) % #item + 1
  local flipped = string.char(bit.bxor(item:byte(at), 1))
  redis.call('LSET', KEYS[1], ARGV[1], item:sub(1, at - 1) .. flipped .. item:sub(at + 1))`
const flip = (index, offset) => (key) => ['eval', FLIP, 1, key, index, offset]
const replace = (command, ...values) => (key) =>
  ['eval', "redis.call('DEL', KEYS[1]) redis.call(ARGV[1], KEYS[1], unpack(ARGV, 2))", 1, key, command, ...values]

const DAMAGE = {
  'a changed byte in the snapshot': flip(0, -1),
  'a changed byte in a report': flip(-1, -1),
  'a changed stamp': flip(-1, 1),
  'a missing snapshot': (key) => ['lpop', key],
  'a foreign item': (key) => ['rpush', key, 'hello'],
  'a foreign list': replace('rpush', '', '1', '2'),
  'a string': replace('set', 'hello'),
  'a hash': replace('hset', 'a', 'b'),
}

describe('a fleet repairs itself', { concurrency: 2 }, () => {
  fleetTest("damage to a lane's key resets that key alone, and the link stays up", async (t) => {
    const [redis, mock] = await Promise.all([redisFor(t), mockFor(t)])
    const options = { ...mock.endpoint, redis: redis.url, limits: { maxConcurrent: 1 } }
    const members = await startFleet(t, 2, options)
    await assertSharesOneSlot(members, mock)
    const key = await redis.cli('keys', '*')
    const bystander = await startMember(t, { ...options, model: 'another', limits: { rpm: 600 } })
    assertAnswered(await bystander.call())
    const other = (await redis.cli('keys', '*')).split('\n').find((it) => it !== key)
    bystander.child.kill('SIGKILL')
    await bystander.exited
    const before = await redis.cli('lrange', other, 0, -1)

    for (const [name, damage] of Object.entries(DAMAGE)) {
      assert.doesNotMatch(await redis.cli(...damage(key)), /ERR/, name)
      // A process that has just started reads all of the log.
      const late = await startMember(t, options)
      assertAnswered(await late.call())
      await assertSharesOneSlot([late, ...members], mock)
      assert.equal(await redis.cli('type', key), 'list', name)
      assert.ok(Number(await redis.cli('pttl', key)) > 0, name)
      assert.deepEqual(late.redisEvents().map(({ connected }) => connected), [true], name)
    }
    for (const member of members) assert.equal(member.redisEvents().length, 1)
    assert.equal(await redis.cli('lrange', other, 0, -1), before)
  })

  fleetTest('resetLimits() in one process ends a day-long pause in all', async (t) => {
    const [redis, mock] = await Promise.all([redisFor(t), mockFor(t)])
    const options = { ...mock.endpoint, redis: redis.url }
    const members = await startFleet(t, 3, options)
    mock.script({ status: 429, headers: { 'retry-after': '86400' } })
    for (const member of members.slice(0, 2)) {
      assert.equal((await member.call()).code, 'ERATELIMIT')
      await until(async () => (await member.status()).providers[0].lanes[0].pausedUntil)
    }
    assert.equal(mock.stats.received, 1)

    await members[2].resetLimits()
    for (const member of members.slice(0, 2)) {
      await until(async () => !(await member.status()).providers[0].lanes[0].pausedUntil)
      assertAnswered(await member.call())
    }
    assertAnswered(await (await startMember(t, options)).call())
  })
})
