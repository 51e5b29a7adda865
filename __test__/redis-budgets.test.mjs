import assert from 'node:assert/strict'
import { fleetTest, mockFor, redisFor, startFleet, startMember, until } from './support/fleet.mjs'

/** Each call reserves 1 and costs 0.5. */
const price = { input: 0, output: 1e6 / 16 }
const request = { max_tokens: 16 }
const reply = { body: { choices: [{ message: { content: 'ok' } }], usage: { prompt_tokens: 1, completion_tokens: 8 } } }
const month = () => new Date().toISOString().slice(0, 7)
const count = (outcomes) => outcomes.flat().filter(({ ok }) => ok).length

async function stage(t, settings, mockOptions) {
  const [redis, mock] = [await redisFor(t, settings), await mockFor(t, { reply, ...mockOptions })]
  return { redis, mock, options: { ...mock.endpoint, price, redis: redis.url } }
}

fleetTest('a budget holds for processes that rush it, and for one that starts later', async (t) => {
  const { mock, options } = await stage(t, {}, { latency: 30 })
  const budgeted = { ...options, budget: { month: 20 } }
  const members = await startFleet(t, 3, budgeted)
  const outcomes = await Promise.all(members.map((member) => member.burst(40, { request })))
  assert.deepEqual([count(outcomes), mock.stats.received], [39, 39])
  assert.ok(outcomes.flat().every(({ ok, code }) => ok || code === 'EBUDGET'))
  for (const { child } of members) child.kill('SIGKILL')

  const later = await startMember(t, budgeted, { early: true })
  assert.equal((await later.call({ request })).code, 'EBUDGET')
  assert.equal((await later.spend()).month, 19.5)
})

fleetTest('the counters have their documented form, and an operator may change them', async (t) => {
  const { redis, options } = await stage(t)
  const member = await startMember(t, { ...options, redis: { url: redis.url, prefix: 'shop' } })
  const call = () => member.call({ request, tenant: { id: 'acme', budget: { month: 3 } } })
  const before = new Date().toISOString()
  await call()
  await member.spend()
  await member.spend({ provider: 'mock-model' })
  // Across a full hour, two sets of keys would be right.
  if (before.slice(0, 13) === new Date().toISOString().slice(0, 13)) {
    const accounts = ['total', 'provider:mock-model', 'tenant:acme'].map((name) => `shop:spend:{${name}}`)
    const periods = [[13, 1 / 24], [10, 1], [7, 31]].map(([length, days]) => [before.slice(0, length), days * 86_400])
    const keys = accounts.flatMap((account) => [...periods.map(([name]) => name), 'reserved'].map((name) => `${account}:${name}`))
    assert.deepEqual((await redis.cli('keys', 'shop:spend:*')).split('\n').toSorted(), keys.toSorted())
    for (const [name, seconds] of periods) {
      for (const account of accounts) assert.equal(await redis.cli('get', `${account}:${name}`), '0.5')
      const ttl = Number(await redis.cli('ttl', `${accounts[2]}:${name}`))
      assert.ok(ttl > seconds * 0.85 && ttl <= 2 * seconds + 1, `${name} lasts ${ttl} s`)
    }
    assert.match(await redis.cli('hgetall', `${accounts[2]}:reserved`), /^[0-9a-f]{16}\n0 \d{10} \d+$/)
  }

  await redis.cli('set', `shop:spend:{tenant:acme}:${month()}`, '2.75')
  assert.equal((await call()).code, 'EBUDGET')
  await redis.cli('del', `shop:spend:{tenant:acme}:${month()}`)
  await until(async () => (await call()).ok)
})

fleetTest("another process's reservation holds a call back until it ends or lapses", async (t) => {
  const { redis, options } = await stage(t)
  const member = await startMember(t, { ...options, budget: { month: 10 } })
  const reserve = async (age) => {
    const [now] = (await redis.cli('time')).split('\n')
    await redis.cli('hset', 'llm-breakwater:spend:{total}:reserved', 'other', `9.5 ${now - age} 1`)
  }
  await reserve(0)
  assert.match((await member.call({ request, maxWait: 300 })).message, /reserved by other calls/)
  await reserve(16)
  assert.equal((await member.call({ request, maxWait: 3000 })).ok, true)
})

fleetTest('without Redis a process goes on from what it knew, and reports its spend afterwards', async (t) => {
  const { redis, options } = await stage(t)
  await redis.cli('set', `llm-breakwater:spend:{total}:${month()}`, '7')
  const member = await startMember(t, { ...options, budget: { month: 10 } })
  await member.call({ request })
  redis.child.kill('SIGSTOP')
  assert.equal(count(await member.series(8, { request })), 4)
  assert.equal((await member.spend()).month, 9.5)
  redis.child.kill('SIGCONT')
  await until(async () => (await redis.cli('get', `llm-breakwater:spend:{total}:${month()}`)) === '9.5')
}, { stalls: 1 })

fleetTest('spend that Redis counted too late to say so is not counted twice', async (t) => {
  const { redis, mock, options } = await stage(t)
  const member = await startMember(t, { ...options, budget: { month: 10 } })
  mock.set({ reply: () => (redis.child.kill('SIGSTOP'), reply) })
  assert.equal((await member.call({ request })).ok, true)
  redis.child.kill('SIGCONT')
  await until(() => member.isConnected())
  for (let look = 0; look < 2; look++) assert.equal((await member.spend()).month, 0.5)
  assert.equal(await redis.cli('get', `llm-breakwater:spend:{total}:${month()}`), '0.5')
}, { stalls: 1 })
