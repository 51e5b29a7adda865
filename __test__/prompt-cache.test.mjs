import assert from 'node:assert/strict'
import { randomUUID } from 'node:crypto'
import { test } from 'node:test'
import { ProtectedClient } from 'llm-breakwater'
import { fleetTest, mockFor, redisFor, startFleet, until } from './support/fleet.mjs'
import { postThrough, speaking } from './support/formats.mjs'
import { failureOf, several, single, times } from './support/setup.mjs'

const text = (tokens) => randomUUID().padEnd(tokens * 4, ' word')
const said = (role, tokens) => ({ role, content: text(tokens) })
const marksIn = ({ body }) => JSON.stringify(body).split('"cache_control"').length - 1
const cachedIn = ({ usage }) => usage.prompt_tokens_details.cached_tokens

async function caching(t, options) {
  const setup = await several(t, options)
  for (const mock of [setup.a, setup.b]) mock.set({ promptCache: true })
  return setup
}

async function claude(t, options) {
  const { a: mock, client } = await speaking(t, ['messages'], options)
  mock.set({ promptCache: true })
  return { mock, client }
}

test('a conversation stays where its prompt is cached, streamed or not, unless promptCache is false', async (t) => {
  for (const [options, stream, expected] of [[{}, false, 'bbb'], [{}, true, 'bbb'], [{ promptCache: false }, false, 'baa']]) {
    const { a, client } = await caching(t, options)
    a.script(503)
    const messages = [said('user', 2000)]
    let route = ''
    while (route.length < 3) {
      const reply = await client.chatCompletion({ messages, stream })
      const completion = stream ? await reply.finalCompletion() : reply
      route += reply.meta.provider
      messages.push(completion.choices[0].message, said('user', 20))
    }
    assert.equal(route, expected)
    assert.equal((await client.chatCompletion({ messages: [said('user', 2000)] })).meta.provider, 'a')
  }
})

test('a named session is its tenant\'s own', async (t) => {
  const { a, client } = await caching(t)
  const document = said('system', 2000)
  const ask = async (options) => (await client.chatCompletion({ messages: [document, said('user', 20)] }, options)).meta.provider
  a.script(503)
  const session = 'contract'
  assert.deepEqual([await ask({ session }), await ask({ session }), await ask({ session, tenant: 'other' })], ['b', 'b', 'a'])
})

test('wrong values are named', async (t) => {
  const { mock, client } = await single(t)
  assert.throws(() => new ProtectedClient({ ...mock.endpoint, promptCache: 'yes' }), /promptCache must be true or false/)
  const error = await failureOf(client.chatCompletion({ messages: [said('user', 9)] }, { session: 42 }))
  assert.match(error.message, /session must be a string/)
})

test('a batch for Claude writes its shared prompt once, and every other item reads it', async (t) => {
  const { mock, client } = await claude(t)
  const rules = said('system', 2000)
  const reads = []
  for await (const { response } of client.batch(times(30, () => ({ messages: [rules, said('user', 50)] })))) reads.push(cachedIn(response))
  // On a starved machine the first item is gone before the second comes, and the second writes.
  assert.ok(reads.filter((read) => read === 2000).length >= 28, String(reads))
  assert.ok(mock.requests.slice(1).every(({ body }) => body.system[0].cache_control && marksIn({ body }) === 1))
})

test('a tool loop in Responses gets marks that a strict Claude takes, and Messages gets none', async (t) => {
  const { mock, client } = await claude(t)
  const tools = [{ type: 'function', name: 'look', description: text(1500), parameters: { type: 'object', properties: {} } }]
  const input = [said('user', 1500)]
  const reads = []
  for (const call_id of ['call_1', 'call_2', 'call_3', 'call_4']) {
    const response = await postThrough(client, 'responses', { model: 'mock-model', tools, input, store: false })
    reads.push((await response.json()).usage.input_tokens_details.cached_tokens >= 1500)
    input.push({ type: 'function_call', call_id, name: 'look', arguments: '{}' }, { type: 'function_call_output', call_id, output: text(30) })
  }
  assert.deepEqual([reads, mock.requests.map(marksIn)], [[false, false, true, true], [0, 2, 2, 2]])

  const request = { model: 'mock-model', max_tokens: 100, messages: [said('user', 2000)] }
  for (const _ of [1, 2]) await postThrough(client, 'messages', request)
  assert.deepEqual(mock.requests.slice(4).map(marksIn), [0, 0])
})

test("a stream's first event tells how much Claude has cached, so what lay past the mark keeps no session", async (t) => {
  const { a, b, client } = await speaking(t, ['messages', 'messages'])
  const rules = said('system', 2000)
  const ask = async (messages, options) => {
    const stream = await client.chatCompletion({ messages, stream: true }, options)
    await stream.finalCompletion()
    return stream.meta.provider
  }
  for (const mock of [a, b]) mock.set({ promptCache: true })
  for (const name of ['a', 'a', 'b']) await ask([rules, said('user', 10)], { providers: [name] })
  a.script(503)
  const messages = [rules, said('user', 3000)]
  assert.deepEqual([await ask(messages), await ask([...messages, said('assistant', 10), said('user', 10)])], ['b', 'a'])
})

test('a host that refuses the marks is asked again without them', async (t) => {
  const { mock, client } = await claude(t)
  const refusal = { status: 400, error: { message: 'system.0.cache_control: Extra inputs are not permitted' } }
  mock.set({ reply: (request) => (marksIn(request) ? refusal : 'ok') })
  const rules = said('system', 2000)
  for (const _ of [1, 2, 3]) assert.equal(await client.chatCompletion([rules, said('user', 20)]), 'ok')
})

test('turns that add up to many minutes of a given tpm go at once where reads are free', async (t) => {
  const tpm = 12_000
  const { client } = await single(t, { limits: { tpm }, maxWait: 20_000 }, { promptCache: true, limits: { tpm, freeCacheReads: true } })
  const messages = [said('user', 2000)]
  while (messages.length < 40) {
    const completion = await client.chatCompletion({ messages })
    assert.equal(completion.meta.attempts, 1)
    messages.push(completion.choices[0].message, said('user', 10))
  }
})

fleetTest('the processes of a fleet agree where a session is, with two commands a turn and no text in Redis', async (t) => {
  const redis = await redisFor(t)
  const [a, b] = [await mockFor(t, { promptCache: true }), await mockFor(t, { promptCache: true })]
  const providers = [{ ...a.endpoint, name: 'a' }, { ...b.endpoint, name: 'b' }]
  const members = await startFleet(t, 3, { providers, redis: redis.url })
  const keys = async () => (await redis.cli('keys', '*session*')).split('\n').filter(Boolean)
  const messages = [said('user', 2000)]
  a.script(503)
  for (const [turn, member] of members.entries()) {
    assert.equal((await member.call({ request: { messages } })).provider, 'b')
    messages.push(said('assistant', 10), said('user', 10))
    await until(async () => (await keys()).length > turn)
  }
  assert.equal((await members[0].call()).provider, 'a')

  for (const key of await keys()) {
    assert.match(key, /^llm-breakwater:v\d+:session:\{[0-9a-f]{16}\}:[0-9a-f]{16}$/)
    assert.match(await redis.cli('get', key), /^[0-9a-f]{16} [0-9a-f]{16} \d+$/)
    assert.ok(Number(await redis.cli('ttl', key)) > 0)
  }
  const commands = await redis.cli('info', 'commandstats')
  assert.deepEqual(['set', 'mget'].map((name) => commands.match(new RegExp(`cmdstat_${name}:calls=(\\d+)`))?.[1]), ['3', '2'])

  await redis.cli('acl', 'setuser', 'default', '-mget', '-set')
  assert.equal((await members[2].call({ request: { messages } })).provider, 'b')
  assert.ok((await members[0].call({ request: { messages } })).ok)
  assert.ok(members.every((member) => member.isConnected()))
})
