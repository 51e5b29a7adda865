import assert from 'node:assert/strict'
import { execFileSync } from 'node:child_process'
import { readFileSync } from 'node:fs'
import { test } from 'node:test'
import { setTimeout as sleep } from 'node:timers/promises'
import { ASK, serve, startClient } from './support/metrics.mjs'

const total = (column = []) => column.reduce((sum, value) => sum + value, 0)

test('the data holds what happened since dashboard(), and no key, prompt, answer, tag or error text', async (t) => {
  const { client, main, backup } = await startClient(t, {}, { main: { limits: { rpm: 6000 } }, backup: {} })
  await client.chatCompletion(ASK)
  const { origin } = await serve(t, client.dashboard())
  const failure = { status: 503, error: { message: 'secret reason' } }
  main.script(failure, failure, 429)
  backup.set({ reply: 'secret answer' })
  for (let call = 0; call < 3; call++) {
    // Any sooner, and main's ceiling would spill the call.
    await sleep(50)
    await client.chatCompletion(ASK, { tag: 'secret tag' })
  }
  client.openCircuit()
  await assert.rejects(client.chatCompletion(ASK))

  let text
  do text = await (await fetch(`${origin}/?llm-part=data`)).text()
  while (total(JSON.parse(text).history.calls.turnedAway) === 0 && (await sleep(100, true)))
  const { calls, providers, events } = JSON.parse(text).history
  assert.deepEqual([calls.answered, providers[0].failed, providers[0].rateLimited].map(total), [3, 2, 1])
  assert.deepEqual([providers[0].limit.at(-1), providers[0].down.at(-1)], [100, 1])
  const { provider, to, cause, count } = events.find(({ name, status }) => name === 'failover' && status === 503)
  assert.deepEqual([provider, to, cause, count], [0, 1, 'EUPSTREAM', 2])
  assert(!text.includes('secret') && !text.includes(main.apiKey))
})

test('an outage keeps its starting time and one line, however many trials fail', async (t) => {
  const circuitBreaker = { failureThreshold: 1, resetTimeout: 0 }
  const { client, main } = await startClient(t, { circuitBreaker }, { main: {}, backup: {} })
  const { origin } = await serve(t, client.dashboard())
  const history = async () => (await (await fetch(`${origin}/?llm-part=data`)).json()).history
  const lines = ({ events }) => events.filter(({ name }) => name !== 'failover').map(({ name, count }) => [name, count])
  main.set({ outage: 503 })
  await client.chatCompletion(ASK)
  const { outages } = await history()
  assert.deepEqual(outages.map(({ provider, since }) => [provider, typeof since]), [[0, 'number']])
  while (main.stats.received < 4) await sleep(5).then(() => client.chatCompletion(ASK))
  assert.deepEqual((await history()).outages, outages)

  main.set({ outage: undefined })
  while (main.stats.served === 0) await client.chatCompletion(ASK)
  const after = await history()
  assert.deepEqual(after.outages, [])
  assert.deepEqual(lines(after), [['degraded', 1], ['open', 1], ['stillOpen', 3], ['close', 1]])
})

test('it is read-only, and a query cannot put markup into the page or name a file', async (t) => {
  const { client } = await startClient(t)
  const { origin } = await serve(t, client.dashboard())
  for (const method of ['POST', 'PUT', 'DELETE']) assert.equal((await fetch(origin, { method })).status, 405)
  const head = await fetch(origin, { method: 'HEAD' })
  assert.match(head.headers.get('content-security-policy'), /^default-src 'none'/)
  assert.equal(head.headers.get('cache-control'), 'no-store')

  const page = await (await fetch(`${origin}/any/path?token=%22%3E%3Cb%3E$%26%&llm-part=../package.json`)).text()
  assert(page.includes('src="?token=%22%3E%3Cb%3E%24%26%25&amp;llm-part=script"'))
  assert.doesNotMatch(page, /<b>|https?:/)
})

test('the page is loaded only by dashboard(), whose sampler keeps no process alive', () => {
  const script = `
    const client = new (require('llm-breakwater').ProtectedClient)({ baseURL: 'http://127.0.0.1:1', apiKey: 'key' })
    const isLoaded = () => Object.keys(require.cache).some((file) => /dashboard.index[.]js$/.test(file))
    console.log(isLoaded(), typeof client.dashboard(), isLoaded())`
  const options = { cwd: new URL('..', import.meta.url), encoding: 'utf8', timeout: 30_000, env: {} }
  assert.equal(execFileSync(process.execPath, ['-e', script], options), 'false function true\n')
})

test("the copy of uPlot is the dev dependency's, with its licence", () => {
  const read = (path) => readFileSync(new URL(`../${path}`, import.meta.url), 'utf8').replaceAll('\r', '').trim()
  const copy = read('js/dashboard/page/vendor/uplot.js')
  assert(copy.endsWith(read('node_modules/uplot/dist/uPlot.iife.min.js')), 'Run node scripts/vendor.mjs')
  assert(copy.includes(read('node_modules/uplot/LICENSE')))
})
