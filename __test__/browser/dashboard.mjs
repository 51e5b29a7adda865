import assert from 'node:assert/strict'
import { setTimeout as sleep } from 'node:timers/promises'
import { serve, startClient } from '../support/metrics.mjs'
import { openPage } from './chromium.mjs'

export const verdict = (page, text) => page.getByRole('status').filter({ hasText: text }).waitFor()
export const figure = (within, name, value) => within.locator(`dt:text-is("${name}") + dd`).filter({ hasText: value }).waitFor()
export const tone = (locator) => locator.getAttribute('data-tone')

/** As `startClient`, with its dashboard open. `card(name)` is a provider's part of the page. */
export async function openDashboard(t, options, providers, pageOptions) {
  const started = await startClient(t, options, providers)
  t.after(() => started.client.shutdown({ timeout: 0 }))
  const { origin } = await serve(t, started.client.dashboard())
  const { page, errors } = await openPage(t, pageOptions)
  await page.goto(origin)
  await verdict(page, 'Quiet')
  const card = (name) => page.locator('.provider', { has: page.getByRole('heading', { name, exact: true }) })
  const event = (text) => page.locator('#events li').filter({ hasText: text }).first()
  return { ...started, page, card, event, assertNoErrors: () => assert.deepEqual(errors, []) }
}

/** Repeats `call` until `seen` has settled, so that a slow machine cannot miss what the page shows for only 10 s. */
export async function during(call, seen) {
  let isOver = false
  const calling = (async () => {
    while (!isOver) await Promise.all([call().catch(() => {}), sleep(250)])
  })()
  try {
    await seen()
  } finally {
    isOver = true
    await calling
  }
}

/** For `page.evaluate`: the words that a line's end has split. */
export function splitWords() {
  const split = []
  const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT)
  while (texts.nextNode()) {
    for (const { 0: word, index } of texts.currentNode.data.matchAll(/\w+/g)) {
      const range = new Range()
      range.setStart(texts.currentNode, index)
      range.setEnd(texts.currentNode, index + word.length)
      if (new Set([...range.getClientRects()].map(({ top }) => top)).size > 1) split.push(word)
    }
  }
  return split
}
