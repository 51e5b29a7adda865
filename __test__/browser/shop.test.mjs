import assert from 'node:assert/strict'
import { test } from 'node:test'
import { createApp } from '../../examples/shop/app.mjs'
import { serve, startClient } from '../support/metrics.mjs'
import { openPage } from './chromium.mjs'

test('the chat page', async (t) => {
  const options = { maxRetries: 0, fallback: 'We are away.', circuitBreaker: { volumeThreshold: 99, cacheCapacity: 9 } }
  const { client, main } = await startClient(t, options)
  const { origin, server } = await serve(t, createApp(client))
  const { page, errors } = await openPage(t, { viewport: { width: 360, height: 640 } })
  const logged = t.mock.method(console, 'error')
  await page.goto(origin)
  const answer = page.locator('.answer').last()
  const button = (name) => page.getByRole('button', { name })
  async function ask(question, reply) {
    main.script(reply)
    await page.getByLabel('Your question').fill(question)
    await page.keyboard.press('Enter')
  }
  const shown = async () => (await button('Send').waitFor(), (await answer.innerText()).split('\n'))

  await t.test('shows words before the answer has ended, and Stop closes the connection to the provider', async () => {
    await ask('Is the oak table in stock?', { chunks: ['Yes', ', in', ' two sizes'], fault: 'stall', after: 2 })
    await answer.filter({ hasText: 'Yes, in' }).waitFor()
    assert.equal(main.stats.inFlight, 1)
    await button('Stop').click()
    assert.deepEqual(await shown(), ['Yes, in', 'Stopped.'])
    await main.until((stats) => stats.aborted === 1)
  })

  await t.test('Stop closes it before the first word too', async () => {
    await ask('Hello?', { fault: 'hang' })
    await main.until((stats) => stats.received === 2)
    await button('Stop').click()
    assert.deepEqual(await shown(), ['Stopped.'])
    await main.until((stats) => stats.aborted === 2)
  })

  await t.test('markup stays text, and a long word stays on the screen', async () => {
    const text = `<img src=x onerror=alert(1)> Grüße 😀 ${'x'.repeat(200)}`
    await ask(text, text)
    assert.deepEqual(await shown(), [text])
    assert.equal(await page.locator('img').count(), 0)
    assert.ok(await page.getByRole('log').evaluate((log) => log.scrollWidth <= log.clientWidth))
  })

  await t.test('says when an answer broke off, or came from the cache or the fallback', async () => {
    await ask('When do you open?', { content: 'At nine', fault: 'cut' })
    assert.match((await shown()).join('|'), /^At ?\|The model could not answer\.$/)
    for (const [question, reply, expected] of [
      ['When do you open?', 'At nine.', ['At nine.']],
      ['When do you open?', 503, ['At nine.', 'An earlier answer, from the cache.']],
      ['Where is my order?', 503, ['We are away.', 'No provider could answer.']],
    ]) {
      await ask(question, reply)
      assert.deepEqual(await shown(), expected)
    }
    assert.deepEqual(errors, [])
  })

  await t.test('says when the question is refused, or the shop is gone', async () => {
    await ask('Something odd', 400)
    assert.deepEqual(await shown(), ['The request was not accepted.'])
    await ask('word '.repeat(21_000), 'unused')
    assert.deepEqual(await shown(), ['request entity too large'])
    server.close().closeAllConnections()
    await ask('Anyone there?', 'unused')
    assert.deepEqual(await shown(), ['The shop cannot be reached.'])
  })

  assert.equal(logged.mock.callCount(), 0)
})
