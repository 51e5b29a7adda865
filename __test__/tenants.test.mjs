import assert from 'node:assert/strict'
import { test } from 'node:test'
import OpenAI from 'openai'
import { collect } from './support/providers.mjs'
import { failureOf, messages, request, single } from './support/setup.mjs'

test('the tenant is echoed in meta, errors and events', async (t) => {
  const { mock, client, details } = await single(t, { maxRetries: 1 })
  const tenantOf = async (tenant) => (await client.chatCompletion(request, { tenant })).meta.tenant
  assert.deepEqual([await tenantOf('acme'), await tenantOf({ id: 'acme', weight: 2 }), await tenantOf(7)], ['acme', 'acme', '7'])
  assert.equal('tenant' in (await client.chatCompletion(request)).meta, false)
  const stream = await client.chatCompletion({ messages, stream: true }, { tenant: 'acme' })
  await stream.finalCompletion()
  assert.equal(stream.meta.tenant, 'acme')
  const [{ response }] = await collect(client.batch([request], { tenant: 'acme' }))
  assert.equal(response.meta.tenant, 'acme')

  mock.set({ outage: 503 })
  assert.equal((await failureOf(client.chatCompletion(request, { tenant: 'acme' }))).tenant, 'acme')
  assert.deepEqual([details('retry')[0].tenant, details('retry')[0].error.tenant], ['acme', 'acme'])
  const sdk = new OpenAI(client.optionsFor('openai', { tenant: 'bolt' }))
  await failureOf(sdk.chat.completions.create({ model: 'mock-model', messages }))
  assert.equal(details('failure').at(-1).tenant, 'bolt')
})

test("one tenant never gets another's cached answer", async (t) => {
  const { mock, client } = await single(t, { maxRetries: 0, circuitBreaker: { cacheCapacity: 10 } })
  await client.chatCompletion(request, { tenant: 'acme' })
  mock.set({ outage: 503 })
  assert.equal((await client.chatCompletion(request, { tenant: { id: 'acme' } })).meta.source, 'cache')
  assert.equal((await failureOf(client.chatCompletion(request, { tenant: 'bolt' }))).code, 'EUPSTREAM')
  assert.equal((await failureOf(client.chatCompletion(request))).code, 'EUPSTREAM')
})

test('a wrong tenant is refused by name', async (t) => {
  const { client } = await single(t)
  const wrong = [
    ['', /tenant must be a string of 1 to 256 bytes/],
    ['x'.repeat(257), /tenant must be/],
    [{ id: undefined }, /tenant.id is missing/],
    [{ id: 'acme', weight: 0 }, /tenant.weight must be a number from 0.001/],
    [{ id: 'acme', wieght: 2 }, /did you mean weight/],
  ]
  for (const [tenant, message] of wrong) await assert.rejects(client.chatCompletion(request, { tenant }), { code: 'EINVALID', message })
})
