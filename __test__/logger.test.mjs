import assert from 'node:assert/strict'
import { test } from 'node:test'
import { ProtectedClient } from 'llm-breakwater'
import { ASK, seriesOf, startClient } from './support/metrics.mjs'
import { failureOf, inTurn, times, until, warnings } from './support/setup.mjs'

/** Like pino's, it is circular and has its methods on its prototype. */
class Logger {
  lines = []
  self = this
  info = (fields, message) => this.lines.push({ level: 'info', message, ...fields })
  warn(fields, message) {
    this.lines.push({ level: 'warn', message, ...fields })
  }
  error(fields, message) {
    this.lines.push({ level: 'error', message, ...fields })
  }
  of = (event) => this.lines.filter((line) => line.event === event)
}

test('an outage is logged as it begins and ends, with its repeats counted', async (t) => {
  const logger = new Logger()
  const options = { logger, maxRetries: 0, circuitBreaker: { failureThreshold: 20, volumeThreshold: 20 } }
  const { client, main } = await startClient(t, options, { main: {}, backup: {} })
  main.script(...times(20, () => 503))
  await inTurn(client, 20)
  assert.deepEqual(logger.of('open'), [
    { level: 'warn', message: 'main: circuit opened after EUPSTREAM', event: 'open', provider: 'main', code: 'EUPSTREAM', statusCode: 503 },
  ])
  assert.equal(logger.of('failover').length, 1)
  client.closeCircuit()
  await client.shutdown()
  await until(() => logger.of('failover').length === 2)
  assert.equal(logger.of('failover')[1].count, 19)
  assert.equal(logger.of('close')[0].message, 'main: circuit closed')
})

test('the log and the metrics explain a slow call', async (t) => {
  const logger = new Logger()
  const { client, main } = await startClient(t, { logger })
  main.script({ status: 429, headers: { 'retry-after-ms': '1100' } })
  await client.chatCompletion(ASK, { tag: 'checkout' })
  const [{ message, waitedFor, waited, latency, attempts, tag }] = logger.of('wait')
  assert.deepEqual(
    [message, waitedFor, attempts, tag],
    ['A call waited because main is paused after a 429', 'pause', 2, 'checkout'],
  )
  assert(waited >= 1000 && waited <= latency)
  const series = seriesOf(client.monitor.toPrometheus())
  assert.equal(series['waits_total{provider=main,waited_for=pause}'], 1)
  assert(series['wait_seconds_total{provider=main,waited_for=pause}'] >= 1)
})

test("no line holds the key, the prompt or the provider's words", async (t) => {
  const logger = new Logger()
  const { client, main } = await startClient(t, { logger, maxRetries: 1 }, { main: { apiKey: 'sk-secret-key-123' } })
  for (const status of [400, 401, 429, 500]) {
    main.script(...times(2, () => ({ status, body: { error: { message: 'Your secret parcel is lost' } } })))
    await client.chatCompletion(ASK).catch(() => {})
  }
  assert(logger.of('failure').length >= 2)
  assert.doesNotMatch(JSON.stringify(logger.lines), /secret|parcel/)
})

test('a logger that throws disturbs no call, and one without methods is refused', async (t) => {
  const seen = warnings(t)
  const fail = () => assert.fail('disk full')
  const { client, main } = await startClient(t, { logger: { info: fail, warn: fail, error: fail } })
  main.script(400)
  assert.equal((await failureOf(client.chatCompletion(ASK))).code, 'EBADREQUEST')
  await until(() => seen.length > 0)
  for (const logger of [{ log() {} }, console.log, 'debug', true]) {
    assert.throws(() => new ProtectedClient({ ...main.endpoint, logger }), /logger must be an object with info, warn and error/)
  }
})
