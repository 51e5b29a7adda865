import assert from 'node:assert/strict'
import { test } from 'node:test'
import { startMockProvider } from 'llm-breakwater/testing'
import { startExample } from './support/example.mjs'

test('the demo answers every customer through a rush and an outage, and ends', async (t) => {
  const { code, stdout, stderr } = await startExample(t, 'shop').ended
  assert.deepEqual([code, stderr], [0, ''])
  const [rush] = stdout.match(/A rush[^]*An outage/)
  const count = (source) => Number(rush.match(`(\\d+) from the ${source}`)?.[1] ?? 0)
  // The limits allow 80 calls a second for 5 s. A starved machine sends the rush more slowly, and then more fit.
  assert.ok(count('provider') >= 400, rush)
  assert.equal(count('provider') + count('fallback'), 800, rush)
  assert.match(stdout, /circuit open[^]*circuit half-open[^]*circuit closed[^]*successRate/)
  assert.match(stdout, /\d+ from the cache/)
  assert.match(stdout, /\d+ from the fallback/)
  assert.doesNotMatch(stdout, /failed with/)
})

test('--live serves the provider that the environment names, and sends no load', async (t) => {
  const mock = await startMockProvider({ apiKey: 'secret' })
  t.after(mock.close)
  const { output } = startExample(t, 'shop', ['--live'], mock)
  await mock.until(() => output.stdout.includes('/chat'), 30_000)
  const [url] = output.stdout.match(/http:\S+/)
  const post = (body) => fetch(url, { method: 'POST', headers: { 'content-type': 'application/json' }, body })

  assert.deepEqual(await (await post('{"message":"Hi"}')).json(), { reply: 'echo: Hi', source: 'provider' })
  for (const body of ['', '{', '{"message":3}', '{"message":" "}']) {
    const response = await post(body)
    assert.deepEqual([response.status, typeof (await response.json()).error.message], [400, 'string'])
  }
  assert.deepEqual(
    mock.requests.map(({ body }) => body.model),
    ['live-model'],
  )

  mock.set({ outage: 401 })
  for (let call = 0; call < 2; call++) assert.equal((await post('{"message":"Hi again"}')).status, 502)
  mock.set({ outage: 404 })
  await post('{"message":"Hi again"}')
  await mock.until(() => output.stderr.includes('404'))
  assert.match(output.stderr, /EAUTH: .*401.*\n  Check OPENAI_API_KEY/)
  assert.equal(output.stderr.match(/EAUTH/g).length, 1)
  assert.doesNotMatch(output.stderr, /secret|Hi again/)
})

test('--live with no key says what to set', async (t) => {
  const { code, stderr } = await startExample(t, 'shop', ['--live']).ended
  assert.equal(code, 2)
  assert.match(stderr, /OPENAI_API_KEY/)
})
