// What the dashboard says in each kind of trouble. Most of the time is waiting, so the tests run side by side.
import assert from 'node:assert/strict'
import { describe, test } from 'node:test'
import { ASK, serve } from '../support/metrics.mjs'
import { during, figure, openDashboard, splitWords, tone, verdict } from './dashboard.mjs'

const PAIR = { main: {}, backup: {} }
const HANG = { outage: { fault: 'hang' } }
const times = (count, make) => Array.from({ length: count }, (_, index) => make(index))

describe('the dashboard', { concurrency: 4 }, () => {
  test('a first provider that hangs is first not answering, then down', async (t) => {
    const { client, main, page, card, event } = await openDashboard(t, { maxWait: 10_000 }, PAIR)
    await client.chatCompletion(ASK)
    main.set(HANG)
    const stuck = client.chatCompletion(ASK)
    await verdict(page, /^main is (not answering|down)$/)
    assert.equal((await stuck).meta.provider, 'backup')
    await during(() => client.chatCompletion(ASK), async () => {
      await verdict(page, 'main is down')
      await event('Failover from main to backup: it is down').waitFor()
      assert.equal(await tone(card('main')), 'bad')
    })
  })

  test('a backup that has had no call since its outage is not called down', async (t) => {
    const circuitBreaker = { failureThreshold: 1, resetTimeout: 200 }
    const { client, main, backup, page, card } = await openDashboard(t, { maxRetries: 0, circuitBreaker }, PAIR)
    for (const mock of [main, backup]) mock.set({ outage: 503 })
    await during(() => client.chatCompletion(ASK), () => verdict(page, 'Every provider is down'))
    for (const mock of [main, backup]) mock.set({ outage: undefined })
    while (client.getStatus().providers.some(({ state }) => state === 'open')) await page.waitForTimeout(50)
    await during(() => client.chatCompletion(ASK), async () => {
      await verdict(page, 'Calls are being answered')
      await page.getByText('Not tried since an outage: backup.').waitFor()
      await card('backup').getByText('No call since its outage').waitFor()
      assert.deepEqual([await tone(card('backup')), backup.stats.served], ['idle', 0])
    })
  })

  test('a lone provider that hangs is not healthy, though no call has failed', async (t) => {
    const { client, main, page, card } = await openDashboard(t)
    await client.chatCompletion(ASK)
    main.set(HANG)
    client.chatCompletion(ASK).catch(() => {})
    await verdict(page, 'main is not answering')
    await page.getByText('Now: 1 awaiting an answer.').waitFor()
    await card('main').getByText(/^No answer for [\d.]+ s$/).waitFor()
    await figure(page, 'In progress', /^1\D*0 in queue/)
  })

  test('long streams are answers, not quiet and not a hang', async (t) => {
    const { client, main, page, card } = await openDashboard(t)
    main.set({ reply: { chunks: ['Once', ' upon'], fault: 'stall' } })
    const streams = await Promise.all(times(20, () => client.chatCompletion({ ...ASK, stream: true })))
    await page.getByText('Now: 20 streaming.').waitFor()
    await verdict(page, 'Calls are being answered')
    assert.equal(await tone(card('main')), 'good')
    const { history } = await (await fetch(`${page.url()}?llm-part=data`)).json()
    assert.deepEqual(history.quietSince, [null])

    for (const stream of streams) await stream[Symbol.asyncIterator]().return()
    await figure(page, 'Cancelled', /^20by/)
    await figure(page, 'In progress', /^00 in queue/)
  })

  test('callers who give up are counted', async (t) => {
    const { client, main, page } = await openDashboard(t)
    main.set({ latency: 60_000 })
    const giveUp = () => client.chatCompletion(ASK, { signal: AbortSignal.timeout(100) })
    await during(giveUp, async () => {
      await verdict(page, /^(Callers are cancelling their calls|main is not answering)$/)
      await page.getByText(/Last 10 s: \d+ cancelled/).waitFor()
      await figure(page, 'Cancelled', /^[1-9]/)
    })
  })

  test('calls that are shed, or come after the shutdown, are failed calls', async (t) => {
    const { client, page, card, event } = await openDashboard(t, { maxWait: 50 }, { main: { limits: { rpm: 1 } } })
    await client.chatCompletion(ASK)
    let refused = 0
    const call = () => client.chatCompletion(ASK).catch(() => refused++)
    await during(call, () => verdict(page, 'Calls are being turned away'))
    await event('Call turned away at main: held by your limits.rpm').waitFor()
    await figure(card('main'), 'Errors', /^0/)

    await client.shutdown()
    await verdict(page, 'The client is shut down')
    await call()
    await event('Call turned away: the client is shut down').waitFor()
    await figure(page, 'Failed', `${refused}${refused} turned away`)
    assert.equal(client.getStatus().stats.fires, refused + 1)
  })

  test("a refused key is named, in none of the provider's words, and so is the alert's rule", async (t) => {
    const { client, main, page, card } = await openDashboard(t)
    main.set({ outage: { status: 401, error: { message: 'secret reason' } } })
    await during(() => client.chatCompletion(ASK), async () => {
      await card('main').getByText(/^Down: .*key/).waitFor()
      await verdict(page, 'main is down')
      await page.getByText('Alert: over 5% of calls got no answer in 5 min.').waitFor()
    })
    assert.doesNotMatch(await (await fetch(`${page.url()}?llm-part=data`)).text(), /secret/)
  })

  test('a Redis that is gone is mentioned', async (t) => {
    const { host, server } = await serve(t)
    server.on('connection', (socket) => socket.destroy())
    const { page } = await openDashboard(t, { redis: `redis://${host}` })
    await page.locator('#verdict').getByText('Redis is not connected').waitFor()
  })

  test('a long Retry-After shows as a pause, and as the reason why calls move', async (t) => {
    const { client, main, page, card, event } = await openDashboard(t, {}, PAIR)
    main.script({ status: 429, headers: { 'retry-after': '120' } })
    for (let call = 0; call < 3; call++) assert.equal((await client.chatCompletion(ASK)).meta.provider, 'backup')
    await verdict(page, 'main is paused after a 429')
    await card('main').getByText(/^Paused after a 429, [\d.]+ (min|s) to go$/).waitFor()
    await event('Failover from main to backup: held by the pause after a 429').waitFor()
    assert.equal(await tone(card('main')), 'warn')
  })

  test("a prompt that is too long is not the provider's fault", async (t) => {
    const { client, main, page, card, event } = await openDashboard(t)
    await client.chatCompletion(ASK)
    main.set({ contextWindow: 50 })
    const messages = [{ role: 'user', content: 'secret '.repeat(200) }]
    await assert.rejects(client.chatCompletion({ messages }), { code: 'ECONTEXT' })
    await figure(page, 'Invalid', /^1\D/)
    await event('Invalid call: prompt too long (400)').waitFor()
    await figure(page, 'From a provider', '100%')
    await figure(card('main'), 'Errors', /^0/)
    assert.equal(await page.locator('[data-tone=bad], #verdict[data-tone=warn]').count(), 0)
    assert.doesNotMatch(await page.content(), /secret/)
  })

  test('each model has its own limit, queue and circuit, and its name stays text', async (t) => {
    const options = { maxRetries: 0, maxWait: 600_000, circuitBreaker: { failureThreshold: 1, resetTimeout: 600_000 } }
    const { client, main, page, card, event, assertNoErrors } = await openDashboard(t, options, { main: { model: undefined } })
    const limited = (limit, remaining) => ({
      headers: { 'x-ratelimit-limit-requests': limit, 'x-ratelimit-remaining-requests': remaining },
    })
    const ask = (model) => client.chatCompletion({ ...ASK, model })
    main.script(limited('1', '0'), limited('9000', '8999'), 503)
    await ask('small')
    for (let call = 0; call < 3; call++) ask('small').catch(() => {})
    await ask('large')
    const cells = (model) => card('main').locator('tbody tr').filter({ hasText: model }).locator('td')
    await cells('small').getByText('its limit on requests').waitFor()
    await cells('large').getByText('9,000 rpm').waitFor()
    assert.deepEqual((await cells('small').allTextContents()).slice(0, 2), ['1 rpm', '3'])
    assert.deepEqual((await cells('large').allTextContents()).slice(0, 2), ['9,000 rpm', '0'])
    assert.doesNotMatch(await card('main').locator('.figures').innerText(), /rpm/)

    await assert.rejects(ask('<img src=x>'))
    await verdict(page, '<img src=x> at main is down')
    await event('Circuit of <img src=x> at main opened').waitFor()
    assert.equal(await page.locator('img').count(), 0)
    assertNoErrors()
  })

  test('with eight providers refusing, a phone still shows the page, in whole words', async (t) => {
    const providers = Object.fromEntries(times(8, (index) => [`region-europe-${index}`, {}]))
    const viewport = { width: 320, height: 568 }
    const { client, mocks, page } = await openDashboard(t, { maxRetries: 0, maxWait: 100 }, providers, { viewport })
    for (const mock of Object.values(mocks)) mock.set({ outage: { status: 429, headers: { 'retry-after': '120' } } })
    await during(() => client.chatCompletion(ASK), async () => {
      await verdict(page, 'region-europe-0 and 7 more are paused after a 429')
      assert.ok((await page.locator('#verdict').boundingBox()).height < viewport.height / 3)
      assert.deepEqual(await page.evaluate(splitWords), [])
      assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), viewport.width)
    })
    await page.evaluate(() => scrollTo(0, 1000))
    const { y, height } = await page.locator('#verdict').boundingBox()
    assert.ok(y + height < 0)
  })

  test("budgets and the heaviest tenants fit a phone, and a tenant's name stays text", async (t) => {
    const price = { input: 1, output: 10 }
    const providers = { main: { price, budget: { month: 1 } }, backup: { price } }
    const viewport = { width: 320, height: 568 }
    const { client, main, page, card } = await openDashboard(t, { budget: { month: 50 } }, providers, { viewport })
    const panel = (name) => page.locator('section', { has: page.getByRole('heading', { name }) })
    assert.equal(await panel('Heaviest tenants').count(), 0)
    const used = (inputTokens) => ({ usage: { inputTokens, outputTokens: 0 } })
    main.script(used(90_000), used(1_000_000))
    await client.chatCompletion(ASK, { tenant: { id: 'light', budget: { month: 2 } } })
    await client.chatCompletion(ASK, { tenant: `<img src=x>${'long'.repeat(30)}` })

    await verdict(page, 'main is out of budget')
    await card('main').getByText("The month's budget is spent").waitFor()
    const rows = async (name) => (await panel(name).locator('tbody tr').allInnerTexts()).map((row) => row.split(/[\t\n]+/))
    assert.deepEqual((await rows('Budgets')).sort(), [
      ['All calls', '1.09 of 50.00 this month'],
      ['main', '1.09 of 1.00 this month'],
    ])
    const [heavy, light] = await rows('Heaviest tenants')
    assert.match(heavy.join('|'), /^<img src=x>(long)+…\|1\|1M\|1\.00$/)
    assert.deepEqual(light, ['light', '0.09 of 2.00 this month', '1', '90,000', '0.09'])
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), viewport.width)
  })

  test('the share of input that was read from the prompt cache shows once there is one', async (t) => {
    const { client, main, card } = await openDashboard(t)
    assert.equal(await card('main').getByText('Prompt cache').count(), 0)
    main.script({ usage: { inputTokens: 2000, cachedInputTokens: 1500 } })
    await client.chatCompletion(ASK)
    await figure(card('main'), 'Prompt cache', /^75%/)
  })

  test('a probe that finds a provider well again is an event, and an old event has its date', async (t) => {
    const { client, main, page, card, event } = await openDashboard(t)
    main.set({ outage: 503 })
    for (let probe = 0; probe < 3; probe++) await client.checkHealth()
    await verdict(page, 'main is down')
    main.set({ outage: undefined })
    await client.checkHealth()
    const time = event('main is healthy again').locator('time')
    assert.match(await time.textContent(), /\d\d:\d\d:\d\d$/)

    await page.route(/llm-part=data/, async (route) => {
      const snapshot = await (await route.fetch()).json()
      await route.fulfill({ json: { ...snapshot, now: snapshot.now + 3 * 86_400_000 } })
    })
    await time.filter({ hasText: /^\d\d? [A-Z][a-z]+\s\d\d:\d\d:\d\d$/ }).waitFor()
    await card('main').getByText(/^Circuit closed since \d\d? [A-Z][a-z]+ \d\d:/).waitFor()
    await page.unrouteAll({ behavior: 'ignoreErrors' })
  })
})
