// What a fleet shares while Redis is well.
import assert from 'node:assert/strict'
import { describe, test } from 'node:test'
import { setTimeout as sleep } from 'node:timers/promises'
import { ProtectedClient } from 'llm-breakwater'
import { assertAnswered, fleetTest, mockFor, redisFor } from './support/fleet.mjs'
import { startFleet, startMember, timed, until } from './support/fleet.mjs'

async function setUp(t, size, behaviour, own) {
  const [redis, mock] = await Promise.all([redisFor(t), mockFor(t, behaviour)])
  const options = { ...mock.endpoint, redis: redis.url, ...own }
  return { redis, mock, options, members: await startFleet(t, size, options) }
}

const limitsOf = async (member) => (await member.status()).providers[0].limits
const burst = (members, ...args) => Promise.all(members.map((member) => member.burst(...args)))

describe('a fleet on Redis', { concurrency: 2 }, () => {
  fleetTest('a given rpm holds for the fleet as a whole', async (t) => {
    const { members } = await setUp(t, 3, {}, { limits: { rpm: 1800 } })
    const took = await timed(() => burst(members, 20))
    // 60 calls at 30 a second. Each process alone would be done in 650 ms.
    assert.ok(took > 1900, `${took} ms`)
  })

  fleetTest('it holds too where every request has another token, and no token reaches Redis', async (t) => {
    const { redis, mock, members } = await setUp(t, 3, {}, { limits: { rpm: 1800 }, rotatesKey: true })
    const took = await timed(() => burst(members, 20))
    assert.ok(took > 1900, `${took} ms`)
    assert.ok(new Set(mock.requests.map(({ headers }) => headers.authorization)).size > 30)
    assert.doesNotMatch(await redis.cli('lrange', await redis.cli('randomkey'), 0, -1), /token-/)
  })

  fleetTest("one process's bad key opens no circuit for the others of its account", async (t) => {
    const [redis, mock, backup] = await Promise.all([redisFor(t), mockFor(t, { apiKey: 'good' }), mockFor(t)])
    const [bad, good] = await Promise.all(
      ['bad', 'good'].map((apiKey) => {
        const providers = [{ ...mock.endpoint, name: 'first', apiKey, account: 'org' }, backup.endpoint]
        return startMember(t, { providers, redis: redis.url, circuitBreaker: { failureThreshold: 2, resetTimeout: 60_000 } })
      }),
    )
    assertAnswered(await bad.series(3))
    assert.equal((await bad.status()).providers[0].state, 'open')
    await sleep(200)
    assert.deepEqual((await good.series(3)).map(({ provider }) => provider), ['first', 'first', 'first'])
  })

  fleetTest('a given tpm holds for the fleet as a whole', async (t) => {
    const reply = { content: 'ok', usage: { inputTokens: 500, outputTokens: 0 } }
    const { mock, members } = await setUp(t, 3, { reply }, { limits: { tpm: 10_000 } })
    // Each process alone would send all of its 5,000 tokens at once.
    burst(members, 10, { content: 'word '.repeat(400) })
    await mock.until(({ received }) => received >= 12)
    await sleep(1000)
    assert.ok(mock.stats.received <= 20, `${mock.stats.received} calls of 500 tokens`)
  })

  fleetTest('a given maxConcurrent holds for the fleet as a whole, and is used', async (t) => {
    const { mock, members } = await setUp(t, 3, { latency: 100 }, { limits: { maxConcurrent: 4 } })
    assertAnswered(await burst(members, 16))
    mock.set({ outage: { fault: 'hang' } })
    burst(members, 4)
    await mock.until(({ inFlight }) => inFlight === 4)
    assert.equal(mock.stats.maxInFlight, 4)
  })

  fleetTest('slots that a busy process keeps for its next calls still count', async (t) => {
    const { mock, members } = await setUp(t, 2, {}, { limits: { maxConcurrent: 12 } })
    assertAnswered(await Promise.all(members.map((member) => member.series(100))))
    mock.set({ outage: { fault: 'hang' } })
    burst(members, 12)
    await mock.until(({ inFlight }) => inFlight === 12)
    await sleep(200)
    assert.equal(mock.stats.maxInFlight, 12)
  })

  fleetTest('all learn one figure for a hidden limit, which a later process has before any call', async (t) => {
    const limits = { rpm: 3000, burst: 40, headers: false }
    const { members, options } = await setUp(t, 3, { limits, refusalDelay: 10 })
    do assertAnswered(await burst(members, 60))
    while (!(await limitsOf(members[0])).rpm)
    const late = await startMember(t, options)
    await until(async () => {
      const [known, ...others] = await Promise.all([...members, late].map(limitsOf))
      return known.rpm > 0 && others.every(({ rpm }) => rpm === known.rpm)
    })
  })

  fleetTest('an advertised quota that one process has spent holds back another', async (t) => {
    const { mock, members } = await setUp(t, 2, { limits: { tpm: 600_000, tokensLeft: 12_000 } })
    const large = { request: { max_tokens: 10_000 } }
    assertAnswered([await members[0].call(large), await members[0].call(), await members[1].call(large)])
    assert.equal(mock.stats.rateLimited, 0)
  })

  fleetTest('Retry-After pauses processes that were never refused', async (t) => {
    const { mock, members } = await setUp(t, 2)
    mock.script({ status: 429, headers: { 'retry-after': '30' } })
    assert.equal((await members[0].call({ deadline: 5000 })).code, 'ERATELIMIT')
    await sleep(200)
    const { code, ms } = await members[1].call({ deadline: 10_000 })
    assert.deepEqual([code, ms < 5000, mock.stats.received], ['ERATELIMIT', true, 1])
  })

  fleetTest('a circuit that opens in one process opens in the others, which pay nothing for it', async (t) => {
    const own = { maxRetries: 0, circuitBreaker: { failureThreshold: 2, resetTimeout: 3000 } }
    const { mock, members } = await setUp(t, 2, { outage: 503 }, own)
    await members[0].series(2)
    await sleep(200)
    assert.deepEqual([(await members[1].call()).code, mock.stats.received], ['EOPENBREAKER', 2])
    assert.equal((await members[1].status()).state, 'open')
    mock.set({ outage: undefined })
    await until(async () => (await members[1].call()).ok)
    assert.equal((await members[1].status()).state, 'closed')
  })

  fleetTest('a process with permits in hand is alerted to an open circuit', async (t) => {
    const own = { maxRetries: 0, circuitBreaker: { failureThreshold: 1, resetTimeout: 60_000 } }
    const { redis, mock, members } = await setUp(t, 2, {}, own)
    await until(async () => (await redis.cli('pubsub', 'numsub', 'llm-breakwater:v3:alerts')).endsWith('\n2'))
    assertAnswered(await members[1].series(100))
    mock.script({ status: 503 })
    await members[0].call()
    await until(async () => (await members[1].status()).state === 'open')
    assert.match(await redis.cli('info', 'commandstats'), /publish:calls=1,/)
  })

  fleetTest('a busy process starves neither a quiet one nor its urgent calls', async (t) => {
    const { mock, members } = await setUp(t, 2, {}, { limits: { rpm: 1200 } })
    members[0].burst(2000)
    await mock.until(({ received }) => received >= 5)
    assertAnswered(await members[1].series(3))
    assert.ok(mock.stats.received < 300, `${mock.stats.received} calls went first`)

    assertAnswered(await members[1].burst(20, { priority: 1, content: 'urgent' }))
    const prompts = mock.requests.map(({ prompt }) => prompt)
    // Taking turns would put 19 others between them.
    const between = prompts.lastIndexOf('urgent') - prompts.indexOf('urgent') - 19
    assert.ok(between < 12, `${between} calls went between`)
  })

  fleetTest('with headroom, Redis sees far fewer commands than calls', async (t) => {
    const { redis, members } = await setUp(t, 1, { record: false }, { limits: { rpm: 6e6, maxConcurrent: 10_000 } })
    const processed = async () => Number((await redis.cli('info', 'stats')).match(/total_commands_processed:(\d+)/)[1])
    // A fast machine outruns the cold ramp, which is no headroom.
    await members[0].series(2000)
    const before = await processed()
    const took = await timed(() => members[0].series(3000))
    const commands = (await processed()) - before
    // Besides one report of 4 or 5 commands in each second that the calls took.
    assert.ok(commands < 300 + took / 200, `${commands} commands in ${took} ms`)
  })

  fleetTest('health probes and hedges go, though neither waits in line', async (t) => {
    const [redis, slow, backup] = await Promise.all([redisFor(t), mockFor(t), mockFor(t)])
    const providers = [slow.endpoint, { ...backup.endpoint, name: 'backup' }]
    const member = await startMember(t, { providers, redis: redis.url, hedge: { after: 100, budget: 1 } })
    await member.checkHealth()
    assert.deepEqual([slow.stats.received, backup.stats.received], [1, 1])
    slow.script({ fault: 'hang' })
    assert.equal((await member.call()).provider, 'backup')
  })

  fleetTest('every key is prefixed, versioned and expires, and holds no key, prompt or answer', async (t) => {
    const [redis, mock] = await Promise.all([redisFor(t), mockFor(t, { apiKey: 'sk-hush', reply: 'hush answer' })])
    const member = await startMember(t, { ...mock.endpoint, redis: { url: ` ${redis.url}/\n`, prefix: 'shop' } })
    mock.script({ status: 429, error: { message: 'hush refusal' } })
    for (let round = 0; round < 40; round++) assertAnswered(await member.call({ content: 'hush prompt' }))
    const key = await redis.cli('keys', '*')
    assert.match(key, /^shop:v\d+:[0-9a-f]{32}$/)
    const ttl = Number(await redis.cli('ttl', key))
    assert.ok(ttl > 0 && ttl <= 601, `${ttl} s`)
    assert.ok(Number(await redis.cli('llen', key)) <= 34)
    assert.doesNotMatch(await redis.cli('lrange', key, 0, -1), /hush|127\.0\.0\.1|mock-model/)
  })

  fleetTest('calls spill to a second provider once the fleet has used up the first', async (t) => {
    const [redis, first, second] = await Promise.all([redisFor(t), mockFor(t), mockFor(t)])
    const providers = [{ ...first.endpoint, limits: { rpm: 1 } }, { ...second.endpoint, name: 'second' }]
    assertAnswered(await burst(await startFleet(t, 2, { providers, redis: redis.url }), 10))
    assert.deepEqual([first.stats.received, second.stats.received], [1, 19])
  })

  fleetTest('fleets with different prefixes share nothing', async (t) => {
    const { redis, mock, members, options } = await setUp(t, 1, { latency: 60_000 }, { limits: { maxConcurrent: 1 } })
    members[0].call()
    ;(await startMember(t, { ...options, redis: { url: redis.url, prefix: 'other' } })).call()
    await mock.until(({ inFlight }) => inFlight === 2)
  })
})

test('a wrong redis option is named, and its password is not', () => {
  const wrong = [
    ['localhost:6379', /redis must be a URL like/],
    ['http://:hush@127.0.0.1:1', /redis must be a URL like/],
    ['redis://:hush%ff@127.0.0.1:1', /% in the password/],
    ['redis://:hush@127.0.0.1:1/first', /redis must be a URL like/],
    ['rediss://:hush@127.0.0.1:1/#insecure', /redis must be a URL like/],
    ['redis://:hush@127.0.0.1:1,redis://:hush@127.0.0.1:2', /as a list/],
    ['', /redis must be a URL.*empty string/],
    [[], /redis must be a URL/],
    [{ prefix: 'a' }, /redis\.url is missing/],
    [{ url: 'redis://:hush@127.0.0.1:1', prefx: 'a' }, /redis\.prefx; did you mean prefix/],
    [['redis://:hush@127.0.0.1:1', 'redis://:other@127.0.0.1:2'], /share one scheme, user and password/],
  ]
  for (const [redis, message] of wrong) {
    assert.throws(
      () => new ProtectedClient({ baseURL: 'http://127.0.0.1:1/v1', apiKey: 'key', redis }),
      (error) => message.test(error.message) && !error.stack.includes('hush'),
      JSON.stringify(redis),
    )
  }
})
