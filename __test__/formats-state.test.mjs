// Reasoning and stored Responses, when a conversation moves.
import assert from 'node:assert/strict'
import { test } from 'node:test'
import { ProtectedClient } from 'llm-breakwater'
import { fleetTest, redisFor, startFleet } from './support/fleet.mjs'
import { REQUESTS, postThrough, speaking, textOf } from './support/formats.mjs'

const user = (content) => ({ role: 'user', content })
const respond = (client, fields, more) => postThrough(client, 'responses', { ...REQUESTS.responses, ...fields }, more)
const created = async (client, fields) => (await respond(client, fields)).json()
const reference = ({ id }) => ({ type: 'item_reference', id })
const statuses = (mock) => mock.requests.map(({ status }) => status)

test('thinking goes back whole, and where it is refused the request is sent once more without it', async (t) => {
  const { a, b, client } = await speaking(t, ['messages', 'messages'], { maxRetries: 0 })
  a.script({ thinking: 'Hm', content: 'One' })
  const { content } = await (await postThrough(client, 'messages')).json()
  const request = { ...REQUESTS.messages, messages: [user('Hi'), { role: 'assistant', content }, user('And?')] }
  assert.equal(await textOf('messages', postThrough(client, 'messages', request)), 'a')
  assert.deepEqual(a.requests[1].body, request)

  a.script(503)
  assert.equal(await textOf('messages', postThrough(client, 'messages', request)), 'b')
  assert.deepEqual(statuses(b), [400, 200])
  assert.deepEqual(b.requests[1].body.messages[1].content, [{ type: 'text', text: 'One' }])
})

test('across formats, thinking is left out', async (t) => {
  const { a, client } = await speaking(t, ['responses'])
  const content = [{ type: 'thinking', thinking: 'A secret', signature: 'signed' }, { type: 'text', text: 'One' }]
  const request = { ...REQUESTS.messages, messages: [user('Hi'), { role: 'assistant', content }, user('And?')] }
  assert.equal(await textOf('messages', postThrough(client, 'messages', request)), 'a')
  assert.doesNotMatch(JSON.stringify(a.requests[0].body), /secret|signed/)
})

for (const backup of ['responses', 'messages', 'chat']) {
  test(`a chain of stored responses stays while its provider is well, moves to ${backup} whole, and comes back`, async (t) => {
    const { a, b, client } = await speaking(t, ['responses', backup], { maxRetries: 0 })
    a.set({ thinking: true })
    a.script('Answer 1', 'Answer 2', 503)
    b.script('Answer 3')
    const ids = []
    for (const turn of [1, 2, 3]) ids.push((await created(client, { input: `Question ${turn}`, previous_response_id: ids.at(-1) })).id)
    assert.deepEqual([a.requests[1].body.input, a.requests[1].body.previous_response_id], ['Question 2', ids[0]])
    const turnsOf = (mock) => JSON.stringify(mock.requests.at(-1).body).match(/(?<=Question |Answer )\d/g).join('')
    assert.equal(turnsOf(b), '11223')

    b.set({ outage: 503 })
    assert.equal(await textOf('responses', respond(client, { input: 'Question 4', previous_response_id: ids[2] })), 'a')
    // It has the first two turns, and their reasoning, itself.
    assert.deepEqual([turnsOf(a), a.requests.at(-1).body.previous_response_id], ['334', ids[1]])
  })
}

test('an id that the client made and does not hold gets a clear error, and reaches no provider', async (t) => {
  const { a, b, providers, client } = await speaking(t, ['responses', 'messages'], { maxRetries: 0 })
  a.script(503)
  const { id, output } = await created(client)
  const other = new ProtectedClient({ providers })
  for (const [fields, lost] of [
    [{ previous_response_id: id }, id],
    [{ input: [reference(output[0]), user('And?')] }, output[0].id],
  ]) {
    const response = await respond(other, fields)
    assert.equal(response.status, 400)
    assert.match((await response.json()).error.message, new RegExp(lost))
  }
  assert.deepEqual([a.stats.received, b.stats.received], [1, 1])
})

test("one tenant's stored turns are never filled in for another", async (t) => {
  const { a, b, client } = await speaking(t, ['responses', 'messages'], { maxRetries: 0 })
  const [red, blue] = ['red', 'blue'].map((tenant) => ({ options: { tenant } }))
  a.set({ outage: 503 })
  const { id } = await (await respond(client, { input: 'A secret' }, red)).json()
  assert.equal((await respond(client, { previous_response_id: id }, blue)).status, 400)
  assert.equal((await respond(client, { previous_response_id: id })).status, 400)
  assert.equal(await textOf('responses', respond(client, { previous_response_id: id }, red)), 'b')
  assert.equal(b.stats.received, 2)
})

test("a provider's id that the client has not seen is never sent on without its history", async (t) => {
  const { a, b, providers, client } = await speaking(t, ['responses', 'messages'], { maxRetries: 0 })
  const { id } = await created(new ProtectedClient({ providers }))
  assert.equal(await textOf('responses', respond(client, { previous_response_id: id })), 'a')
  const { id: next } = await created(client, { previous_response_id: id })
  a.set({ outage: 503 })
  for (const previous of [id, next]) assert.equal((await respond(client, { previous_response_id: previous })).status, 503)
  assert.equal(b.stats.received, 0)
})

fleetTest('another process finds the provider that holds a stored id', async (t) => {
  const { a, b, providers } = await speaking(t, ['responses', 'responses'])
  const redis = await redisFor(t)
  const [one, two] = await startFleet(t, 2, { providers, redis: redis.url, maxRetries: 0 })
  a.script(503)
  const { id, output } = await one.respond(REQUESTS.responses)
  for (const fields of [{ previous_response_id: id }, { input: [reference(output[0]), user('And?')] }]) {
    const answer = await two.respond({ ...REQUESTS.responses, ...fields })
    assert.equal(answer.output?.[0].content[0].text, 'b', JSON.stringify(answer))
  }
  assert.deepEqual(statuses(b), [200, 200, 200])
})
