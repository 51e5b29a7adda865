// Needs `prometheus` and `promtool` on PATH: Debian's package `prometheus` has both.
import assert from 'node:assert/strict'
import { spawn, spawnSync } from 'node:child_process'
import { once } from 'node:events'
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { test } from 'node:test'
import { setTimeout as sleep } from 'node:timers/promises'
import { fileURLToPath } from 'node:url'
import { RateLimitMonitor } from 'llm-breakwater'
import { startMockProvider } from 'llm-breakwater/testing'
import { Counter, Registry } from 'prom-client'
import { startExample } from '../support/example.mjs'
import { ASK, serve, startClient } from '../support/metrics.mjs'

const RULES = fileURLToPath(new URL('../../prometheus/alerts.yml', import.meta.url))
const ODD_TEXT = 'a"b\\n\\\n\r\t} 1\n# HELP 店 🪑\0,'

function promtool(args, input) {
  const { status, stdout, stderr, error } = spawnSync('promtool', args, { input, encoding: 'utf8' })
  assert.ifError(error)
  assert.equal(status, 0, stdout + stderr)
}

async function eventually(read) {
  for (const end = Date.now() + 60_000; Date.now() < end; await sleep(100)) {
    const value = await read()
    if (value) return value
  }
  assert.fail(`Still nothing after a minute: ${read}`)
}

/** A Prometheus that scrapes `target` and has the shipped rules. Returns a function that waits for a query's result. */
async function startPrometheus(t, target) {
  const { server, host } = await serve(t)
  await once(server.close(), 'close')
  const folder = mkdtempSync(join(tmpdir(), 'prometheus-'))
  const config = {
    global: { scrape_interval: '500ms', evaluation_interval: '500ms' },
    rule_files: [RULES],
    scrape_configs: [{ job_name: 'shop', static_configs: [{ targets: [target] }] }],
  }
  writeFileSync(join(folder, 'prometheus.yml'), JSON.stringify(config))
  const args = ['--config.file=prometheus.yml', '--storage.tsdb.path=data', `--web.listen-address=${host}`]
  const child = spawn('prometheus', args, { cwd: folder, stdio: 'ignore' })
  await once(child, 'spawn')
  const closed = once(child, 'close')
  t.after(async () => {
    child.kill()
    await closed
    rmSync(folder, { recursive: true })
  })
  return (query) =>
    eventually(async () => {
      const response = await fetch(`http://${host}/api/v1/query?${new URLSearchParams({ query })}`).catch(() => {})
      const result = response?.ok ? (await response.json()).data.result : []
      return result.length > 0 && result
    })
}

/** Two clients, a monitor of its own and prom-client, with every metric present. */
async function crowdedScrape(t) {
  const full = { price: { input: 1, output: 2 }, limits: { rpm: 600, tpm: 100_000, maxConcurrent: 5 } }
  const [a, b] = [await startClient(t, {}, { [ODD_TEXT]: full, backup: {} }), await startClient(t)]
  await a.client.chatCompletion(ASK)
  await assert.rejects(b.client.chatCompletion({}))
  const registry = new Registry()
  new Counter({ name: 'orders_total', help: 'Orders.', registers: [registry] }).inc()
  const ours = RateLimitMonitor.toPrometheus([
    { monitor: a.client.monitor, labels: { shop: ODD_TEXT } },
    { monitor: b.client.monitor, labels: { shop: 'b' } },
    { monitor: new RateLimitMonitor() },
  ])
  return (await registry.metrics()) + ours
}

test('promtool finds nothing wrong with the metrics, and the rules and the docs name the same ones', async (t) => {
  const text = await crowdedScrape(t)
  promtool(['check', 'metrics'], text)
  for (const [name] of readFileSync(RULES, 'utf8').matchAll(/llm_breakwater_\w+/g)) assert(text.includes(`\n${name}{`), name)
  const docs = readFileSync(new URL('../../docs/metrics.md', import.meta.url), 'utf8')
  for (const [, name] of text.matchAll(/# TYPE llm_breakwater_(\w+)/g)) assert(docs.includes(`\`${name}\``), name)
})

test('the alert rules pass their own tests', () => {
  promtool(['test', 'rules', fileURLToPath(new URL('alerts.test.yml', import.meta.url))])
})

test('Prometheus reads several clients beside prom-client, and any text comes back as it was', async (t) => {
  const text = await crowdedScrape(t)
  const { host } = await serve(t, (_req, res) => res.setHeader('Content-Type', Registry.PROMETHEUS_CONTENT_TYPE).end(text))
  const query = await startPrometheus(t, host)
  const [{ metric }] = await query('llm_breakwater_calls_total{outcome="success"} == 1')
  assert.deepEqual([metric.shop, metric.provider], [ODD_TEXT, ODD_TEXT])
  await query('orders_total == 1')
})

test('Prometheus scrapes the example, and a refused key fires its alert', async (t) => {
  const mock = await startMockProvider()
  t.after(mock.close)
  const { output } = startExample(t, 'shop', ['--live'], mock)
  const [, host] = await eventually(() => output.stdout.match(/http:\/\/(\S+)\/metrics/))
  const query = await startPrometheus(t, host)
  const headers = { 'content-type': 'application/json' }
  const ask = () => fetch(`http://${host}/chat`, { method: 'POST', headers, body: '{"message":"Hi"}' })

  await query('up == 1')
  mock.script(429, 'Hello', 401)
  await ask()
  await ask()
  await query('llm_breakwater_rate_limits_total == 1')
  await query('llm_breakwater_call_duration_seconds_count == 2')
  const [{ metric }] = await query('ALERTS{alertname="LlmProviderDenied", alertstate="firing"}')
  assert.equal(metric.provider, 'live-model')
})
