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

test('healed 429s raise no alert', async (t) => {
  const { client, main } = await startClient(t, { maxRetries: 20, maxDelay: 1 })
  client.on('alert', assert.fail)
  main.script(...Array(12).fill(429))
  await client.chatCompletion(ASK)
  assert.deepEqual([client.monitor.shouldAlert(), client.monitor.getReport().rateLimitErrors], [false, 12])
})

test('the eleventh call that ends in a rate limit raises it, however many are answered', async (t) => {
  const { client, main } = await startClient(t, { maxRetries: 0, maxDelay: 1, circuitBreaker: false })
  const alerts = []
  client.on('alert', (report) => alerts.push(report))
  for (let n = 0; n < 300; n++) client.monitor.recordRequest(1, true)
  for (let n = 0; n < 11; n++) {
    assert.equal(alerts.length, 0)
    main.script(429)
    await assert.rejects(client.chatCompletion(ASK), { code: 'ERATELIMIT' })
  }
  assert.deepEqual([alerts.length, alerts[0].rule], [1, 'rateLimits'])
  assert(alerts[0].lastRateLimitTime instanceof Date)
})

test("a request recorded by hand on a client's monitor raises it too", async (t) => {
  const { client } = await startClient(t)
  client.monitor.recordRequest(10, false)
  const [report] = await once(client, 'alert')
  assert.deepEqual([report.successRate, report.rule], ['0.00%', 'failures'])
})
