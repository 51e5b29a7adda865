import assert from 'node:assert/strict'
import { test } from 'node:test'
import { createApp } from '../../examples/shop/app.mjs'
import { serve, startClient } from '../support/metrics.mjs'
import { openPage } from './chromium.mjs'

const CUT = 'The answer broke off, and is not complete.'

const event = (delta, finish_reason = null) => `data: ${JSON.stringify({ choices: [{ index: 0, delta, finish_reason }] })}\n\n`
const streamOf = (...deltas) => ({ raw: [...deltas.map((delta) => event(delta)), event({}, 'stop'), 'data: [DONE]\n\n'] })

test('the chat page', async (t) => {
  const options = { maxRetries: 0, fallback: 'We are away.', circuitBreaker: { volumeThreshold: 99, cacheCapacity: 9 } }
  const { client, main } = await startClient(t, options)
  const app = createApp(client)
  let intercept
  const { origin, server } = await serve(t, (req, res) => (intercept ? intercept(res) : app(req, res)))
  const { page, errors } = await openPage(t, { viewport: { width: 320, height: 640 } })
  const logged = t.mock.method(console, 'error')
  await page.goto(origin)
  const answer = page.locator('.answer').last()
  const button = (name) => page.getByRole('button', { name })
  const field = page.getByLabel('Your question')
  async function ask(question, ...replies) {
    main.script(...replies)
    await field.fill(question)
    await page.keyboard.press('Enter')
  }
  /** Gives the response, to be written as a proxy might. */
  async function askByHand(question) {
    const [res] = await Promise.all([new Promise((resolve) => (intercept = resolve)), ask(question)])
    intercept = undefined
    return res
  }
  const shown = async () => (await button('Stop').waitFor({ state: 'hidden' }), (await answer.innerText()).split('\n'))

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
    assert.match((await shown()).join('|'), /^At ?\|The answer broke off/)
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

  await t.test('an answer that is not complete says so, and why', async () => {
    for (const [reply, note] of [
      [{ finishReason: 'length' }, 'The answer reached its length limit, and is not complete.'],
      [{ finishReason: 'content_filter' }, 'A content filter stopped the answer.'],
      [{ fault: 'end', after: 2 }, CUT],
      [{ fault: 'error', after: 2 }, CUT],
    ]) {
      await ask('Tell me all', { chunks: ['Oak', ' and'], ...reply })
      assert.deepEqual([await shown(), await field.inputValue()], [['Oak and', note], ''])
    }
  })

  await t.test('a refusal is shown, and an empty answer gets a note and gives the question back', async () => {
    await ask('Something rude', streamOf({ refusal: 'I cannot' }, { refusal: ' help with that.' }))
    assert.deepEqual(await shown(), ['I cannot help with that.'])
    for (const [index, reply] of [streamOf({ content: '' }), streamOf({ content: ' \n' })].entries()) {
      await ask(`Nothing ${index}`, reply)
      assert.deepEqual(await shown(), ['The assistant gave no answer. Please try other words.'])
      assert.equal(await field.inputValue(), `Nothing ${index}`)
    }
    await ask('Filtered', { content: '', finishReason: 'content_filter' })
    assert.deepEqual(await shown(), ['A content filter stopped the answer.'])
  })

  await t.test('a double tap on Send asks once, and cancels nothing', async () => {
    const { received, aborted } = main.stats
    let release
    main.set({ reply: () => new Promise((resolve) => (release = resolve)) })
    await field.fill('Twice?')
    await button('Send').dblclick({ delay: 30 })
    await main.until(() => release)
    release('Once.')
    assert.deepEqual(await shown(), ['Once.'])
    assert.deepEqual([main.stats.received, main.stats.aborted], [received + 1, aborted])
    main.set({ reply: undefined })

    main.script(400)
    await field.fill('Refused at once?')
    await button('Send').click()
    assert.deepEqual(await shown(), ['The request was not accepted.'])
    await button('Send').dispatchEvent('click', { detail: 2 })
    assert.equal(await page.getByText('Refused at once?').count(), 1)
  })

  await t.test('the view follows the answer, but not while the customer has scrolled up', async () => {
    const log = page.getByRole('log')
    const below = () => log.evaluate((it) => it.scrollHeight - it.scrollTop - it.clientHeight)
    const res = await askByHand('A long list, please')
    res.writeHead(200, { 'content-type': 'text/event-stream' })
    async function write(word) {
      res.write(`: keep-alive\r\n\r\n${event({ content: `${'line\n'.repeat(40)}${word}` })}`)
      await answer.filter({ hasText: word }).waitFor()
    }
    await write('first')
    assert.ok((await below()) < 2)
    await log.evaluate((it) => (it.scrollTop = 100))
    await write('second')
    assert.equal(await log.evaluate((it) => it.scrollTop), 100)
    await log.evaluate((it) => (it.scrollTop = it.scrollHeight))
    await write('third')
    assert.ok((await below()) < 2)
    res.destroy()
    assert.equal((await shown()).at(-1), CUT)
  })

  await t.test('a question that gets no answer has a plain note, and is not lost', async () => {
    const expect = async (note, question) => assert.deepEqual([await shown(), await field.inputValue()], [[note], question])
    await ask('Something odd', 400)
    await expect('The request was not accepted.', 'Something odd')
    const long = 'word '.repeat(21_000).trim()
    await ask(long)
    await expect('Your message is too long. Please shorten it.', long)
    assert.ok((await page.locator('.question').last().boundingBox()).height < 320)
    for (const status of [502, 200]) {
      const res = await askByHand(`Behind a proxy, ${status}`)
      res.writeHead(status, { 'content-type': 'text/html' }).end('<html><h1>Bad Gateway</h1></html>')
      await expect('The shop is not available. Please try again shortly.', `Behind a proxy, ${status}`)
    }

    const res = await askByHand('The first')
    await field.fill('The next')
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 320)
    res.writeHead(504).end()
    await expect('The shop is not available. Please try again shortly.', 'The next')
    server.close().closeAllConnections()
    await ask('Anyone there?')
    await expect('The shop cannot be reached.', 'Anyone there?')
  })

  assert.equal(logged.mock.callCount(), 0)
})
