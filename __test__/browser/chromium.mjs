import { existsSync } from 'node:fs'
import { delimiter, join } from 'node:path'
import { chromium } from 'playwright-core'

const NAMES = ['chromium', 'chromium-browser', 'google-chrome']

function findChromium() {
  const folders = (process.env.PATH ?? '').split(delimiter)
  const found = process.env.CHROMIUM ?? folders.flatMap((at) => NAMES.map((name) => join(at, name))).find(existsSync)
  if (!found) throw new Error('The browser tests need chromium on PATH, or its path in CHROMIUM')
  return found
}

/**
 * A page in a headless Chromium that closes with the test. `errors` collects its uncaught exceptions and console errors.
 * `options` are Playwright's for `newPage`, such as `viewport`.
 */
export async function openPage(t, options) {
  const browser = await chromium.launch({ executablePath: findChromium(), args: ['--disable-gpu', '--disable-quic'] })
  t.after(() => browser.close())
  const page = await browser.newPage(options)
  const errors = []
  page.on('pageerror', (error) => errors.push(error.message))
  page.on('console', (message) => message.type() === 'error' && errors.push(message.text()))
  return { page, errors }
}
