// Passwords, TLS and Redis Cluster.
import assert from 'node:assert/strict'
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { describe } from 'node:test'
import { freePort } from '../scripts/redis-server.mjs'
import { certificate } from './support/certificates.mjs'
import { startExample } from './support/example.mjs'
import { assertAnswered, assertSharesOneSlot, mockFor, redisFor } from './support/fleet.mjs'
import { fleetTest, startFleet, startMember, until } from './support/fleet.mjs'

const optionsFor = (mock, redis) => ({ ...mock.endpoint, redis, limits: { maxConcurrent: 1 } })

async function assertSharesSpend(t, options) {
  const [payer, reader] = await startFleet(t, 2, { ...options, price: { input: 1e6, output: 1e6 } })
  for (const id of ['a', 'b}', '{c}']) {
    const { cost } = await payer.call({ tenant: { id, budget: { month: 1000 } } })
    assert.equal((await reader.spend({ tenant: id })).month, cost)
  }
}

/** An authority, and its certificate for 127.0.0.1. */
function certificates(t) {
  const cwd = mkdtempSync(join(tmpdir(), 'llm-breakwater-tls-'))
  t.after(() => rmSync(cwd, { recursive: true }))
  const issuer = certificate()
  const { cert, key } = certificate({ issuer })
  const save = (name, text) => (writeFileSync(join(cwd, name), text), join(cwd, name))
  return { ca: save('ca.pem', issuer.cert), cert: save('redis.pem', cert), key: save('redis.key', key) }
}

async function startCluster(t) {
  const start = async () => redisFor(t, { 'cluster-enabled': 'yes', 'cluster-port': await freePort() })
  const nodes = [await start(), await start(), await start()]
  await nodes[0].cli('--cluster', 'create', ...nodes.map(({ port }) => `127.0.0.1:${port}`), '--cluster-yes')
  for (const node of nodes) await until(async () => (await node.cli('cluster', 'info')).includes('state:ok'))
  return nodes
}

describe('connecting to Redis', { concurrency: 2 }, () => {
  fleetTest('a three-node cluster holds a fleet, spreads its lanes, and may lose a node', async (t) => {
    const [nodes, mock] = await Promise.all([startCluster(t), mockFor(t)])
    const members = await startFleet(t, 2, optionsFor(mock, [nodes[0].url, nodes[1].url]))
    await assertSharesOneSlot(members, mock)
    mock.set({ latency: 0 })
    await assertSharesSpend(t, optionsFor(mock, [nodes[0].url]))
    const callEachModel = () =>
      Promise.all(Array.from({ length: 50 }, (_, n) => members[0].call({ request: { model: `model-${n}` } })))
    assertAnswered(await callEachModel())
    for (const node of nodes) assert.ok(Number(await node.cli('dbsize')) > 0)

    nodes[2].child.kill('SIGSTOP')
    assertAnswered(await callEachModel())
    await until(() => !members[0].isConnected())
    nodes[2].child.kill('SIGCONT')
    await until(() => members[0].isConnected())
  })

  fleetTest('a password and a database work as typed; wrong ones stop no call and show nowhere', async (t) => {
    const [redis, mock] = await Promise.all([redisFor(t, { requirepass: 'p@ss/#1' }), mockFor(t)])
    const url = (password) => `redis://:${encodeURIComponent(password)}@127.0.0.1:${redis.port}/2`
    const spellings = [url('p@ss/#1'), `redis://default:p@ss/#1@127.0.0.1:${redis.port}/2\r\n`]
    await assertSharesOneSlot(await Promise.all(spellings.map((it) => startMember(t, optionsFor(mock, it)))), mock)
    assert.match(await redis.cli('info', 'keyspace'), /^# Keyspace\s+db2:keys=1,expires=1\b.*$/)
    const lost = await startMember(t, optionsFor(mock, `${url('p@ss/#1')}00`))
    assert.equal(lost.redisEvents()[0].reason, 'Redis has no database of that number')
    for (const wrong of [url('hush'), redis.url]) {
      const member = await startMember(t, optionsFor(mock, wrong))
      assertAnswered(await member.call())
      assert.equal(member.redisEvents()[0].reason, 'Redis wants another user or password')
      assert.doesNotMatch(JSON.stringify([member.events, await member.status()]), /hush/)
    }
  })

  fleetTest('the commands that the docs list are all that a user needs', async (t) => {
    const [redis, mock] = await Promise.all([redisFor(t), mockFor(t)])
    const commands = '+evalsha +script|load +time +lrange +rpush +rpop +lset +ltrim +pexpire +publish +subscribe'
    const forSpend = '+get +incrbyfloat +hgetall +hset +hdel'
    const user = `app on >secret ~llm-breakwater:* &llm-breakwater:* ${commands} ${forSpend}`
    await redis.cli('acl', 'setuser', ...user.split(' '))
    const members = await startFleet(t, 2, optionsFor(mock, `redis://app:secret@127.0.0.1:${redis.port}`))
    await assertSharesOneSlot(members, mock)
    await assertSharesOneSlot(members, mock)
    await assertSharesSpend(t, optionsFor(mock, `redis://app:secret@127.0.0.1:${redis.port}`))
    assert.doesNotMatch(JSON.stringify(members.map(({ events }) => events)), /refused|does not let/)
    await until(async () => (await redis.cli('pubsub', 'channels')) === 'llm-breakwater:v3:alerts')
  })

  fleetTest('a user who may not publish still shares an open circuit', async (t) => {
    const [redis, mock] = await Promise.all([redisFor(t), mockFor(t, { outage: 503 })])
    await redis.cli('acl', 'setuser', 'default', '-@pubsub')
    const own = { maxRetries: 0, circuitBreaker: { failureThreshold: 1, resetTimeout: 60_000 } }
    const [first, second] = await startFleet(t, 2, { ...optionsFor(mock, redis.url), ...own })
    await first.call()
    await until(async () => (await second.status()).state === 'open')
    assert.deepEqual([first.redisEvents().length, mock.stats.received], [1, 1])
  })

  fleetTest('rediss:// trusts what Node trusts, and nothing else', async (t) => {
    const [{ ca, cert, key }, port, mock] = [certificates(t), await freePort(), await mockFor(t)]
    await redisFor(t, { 'tls-port': port, 'tls-cert-file': cert, 'tls-key-file': key, 'tls-auth-clients': 'no' })
    const options = optionsFor(mock, `rediss://127.0.0.1:${port}`)
    await assertSharesOneSlot(await startFleet(t, 2, options, { env: { NODE_EXTRA_CA_CERTS: ca } }), mock)
    const wary = await startMember(t, options, { env: {} })
    assert.equal(wary.redisEvents()[0].reason, 'Redis has a certificate that is not trusted')
    assertAnswered(await wary.call())
  })

  fleetTest('the cluster example answers every call, the second time through Redis', async (t) => {
    const redis = await redisFor(t)
    const { code, stdout, stderr } = await startExample(t, 'cluster', [redis.url]).ended
    assert.deepEqual([code, stderr], [0, ''])
    assert.match(stdout, /Each for itself: 200 of 200 answered[^]*Through Redis: 200 of 200 answered/)
    assert.equal(await redis.cli('dbsize'), '1')
  })
})
