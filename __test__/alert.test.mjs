import assert from 'node:assert/strict'
import { once } from 'node:events'
import { test } from 'node:test'
import { ASK, startClient } from './support/metrics.mjs'

test('the alert comes once, before the call settles, and again only after it has cleared', async (t) => {
  const { client, main } = await startClient(t)
  const alerts = []
  client.on('alert', (report) => alerts.push(report))
  const fail = () => (main.script(400), assert.rejects(client.chatCompletion(ASK)))
  const succeed = (length) => Promise.all(Array.from({ length }, () => client.chatCompletion(ASK)))

  await succeed(19)
  await fail()
  assert.equal(alerts.length, 0)
  await fail()
  assert.deepEqual(alerts, [client.monitor.getReport()])
  await fail()
  await succeed(1)
  await fail()
  assert.equal(alerts.length, 1)

  await succeed(56)
  assert.equal(client.monitor.shouldAlert(), false)
  await fail()
  assert.deepEqual(
    alerts.map((report) => report.failedRequests),
    [2, 5],
  )
})

test('the eleventh 429 raises it, though every call was answered', async (t) => {
  const { client, main } = await startClient(t, { maxRetries: 20, maxDelay: 1 })
  const alerts = []
  client.on('alert', (report) => alerts.push(report))
  main.script(...Array(10).fill(429))
  await client.chatCompletion(ASK)
  assert.equal(alerts.length, 0)
  main.script(429, 429)
  await client.chatCompletion(ASK)
  assert.equal(alerts.length, 1)
  assert(alerts[0].lastRateLimitTime instanceof Date)
})

test("a request recorded by hand on a client's monitor raises it too", async (t) => {
  const { client } = await startClient(t)
  client.monitor.recordRequest(10, false)
  const [report] = await once(client, 'alert')
  assert.equal(report.successRate, '0.00%')
})
