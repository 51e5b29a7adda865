import assert from 'node:assert/strict'
import { test } from 'node:test'
import express from 'express'
import { ASK, serve, startClient } from '../support/metrics.mjs'
import { openPage } from './chromium.mjs'
import { figure, verdict } from './dashboard.mjs'

/** Waits until the first plot has pixels in the colour of this CSS variable. */
function drawnIn(page, variable) {
  return page.waitForFunction((variable) => {
    const canvas = document.querySelector('canvas')
    const { data } = canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height)
    const hex = getComputedStyle(document.body).getPropertyValue(variable)
    const colour = [1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16))
    return data.some((_, at) => at % 4 === 0 && colour.every((part, offset) => data[at + offset] === part))
  }, variable)
}

test("it follows an outage under a mount path, a token and a proxy's policy, and asks no other address", async (t) => {
  const providers = { main: {}, backup: { price: { input: 1, output: 10 } } }
  const { client, main, backup } = await startClient(t, { circuitBreaker: { resetTimeout: 600_000 } }, providers)
  const guard = (req, res, next) => (req.query.token === 'a&b' ? next() : res.sendStatus(401))
  const { origin } = await serve(t, express().use('/admin/llm', guard, client.dashboard()))
  const { origin: proxy } = await serve(t, async (req, res) => {
    const answer = await fetch(origin + req.url.replace('/outer', ''))
    const policies = [answer.headers.get('content-security-policy'), "default-src 'self'; require-trusted-types-for 'script'"]
    res.writeHead(answer.status, { 'content-type': answer.headers.get('content-type'), 'content-security-policy': policies })
    res.end(await answer.text())
  })
  const { page, errors } = await openPage(t)
  const asked = new Set()
  page.on('request', (request) => asked.add(request.url().split('?')[0]))
  await page.goto(`${proxy}/outer/admin/llm?token=a%26b`)
  await verdict(page, 'Quiet')
  await client.chatCompletion(ASK)
  await verdict(page, 'Calls are being answered')

  main.set({ outage: 503 })
  backup.set({ reply: { content: 'Hi', usage: { inputTokens: 100_000, outputTokens: 10_000 } } })
  for (let call = 0; call < 8; call++) await client.chatCompletion(ASK)
  await verdict(page, 'main is down')
  const [first, second] = await page.locator('.provider').all()
  await first.getByText('Circuit open since').waitFor()
  await figure(first, 'Errors', /^5last/)
  await figure(second, 'Answered', /^8\D/)
  await figure(second, 'Cost an hour', '1.60 so far')
  await page.getByText('Circuit of main opened: server error (503)').waitFor()
  await drawnIn(page, '--failed')
  assert.match(await page.title(), /^main is down/)

  await page.emulateMedia({ colorScheme: 'dark' })
  await page.getByText('5 min', { exact: true }).click()
  await figure(first, 'Errors', '5last 5 min')
  await drawnIn(page, '--failed')
  assert.deepEqual([errors, [...asked]], [[], [`${proxy}/outer/admin/llm`]])
})

test('it says when it has lost the server, and why, and comes back with whatever providers there are then', async (t) => {
  const [before, after] = [await startClient(t), await startClient(t, {}, { first: {}, second: {} })]
  let handler = before.client.dashboard()
  const { origin } = await serve(t, (req, res) => handler(req, res))
  const { page } = await openPage(t)
  await page.goto(origin)
  await verdict(page, 'Quiet')

  for (const [reason, broken] of Object.entries({
    'It does not answer': () => {},
    'It answers 502': (_req, res) => res.writeHead(502).end(),
    'sign in again': (_req, res) => res.end('<h1>Sign in</h1>'),
    'does not answer. What you see is from': (req) => req.socket.destroy(),
  })) {
    handler = broken
    await page.getByText(reason).waitFor()
    await verdict(page, 'Lost the server')
  }
  handler = (_req, res) => res.setHeader('content-type', 'application/json').end('{"history":{}}')
  await verdict(page, 'Reload this page')
  handler = after.client.dashboard()
  await verdict(page, 'Quiet')
  assert.deepEqual(await page.locator('.provider h2').allTextContents(), ['first', 'second'])
})

test("on a phone nothing overflows, and a provider's name stays text", async (t) => {
  const name = `<img src=x>${'long'.repeat(20)}`
  const { client, mocks } = await startClient(t, {}, { [name]: {} })
  const { origin } = await serve(t, client.dashboard())
  const { page, errors } = await openPage(t, { viewport: { width: 340, height: 700 } })
  await page.goto(`${origin}/with/slash/`)
  mocks[name].script(429)
  await client.chatCompletion(ASK)
  await page.getByText(`429 from ${name}`).waitFor()
  await drawnIn(page, '--limited')
  assert.equal(await page.locator('.provider h2').textContent(), name)
  assert.deepEqual([await page.evaluate(() => document.documentElement.scrollWidth), errors], [340, []])
})
