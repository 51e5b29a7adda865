import { existsSync } from 'node:fs'
import { delimiter, join } from 'node:path'
import { after } from 'node:test'
import { chromium } from 'playwright-core'

const NAMES = ['chromium', 'chromium-browser', 'google-chrome']

function findChromium() {
  const folders = (process.env.PATH ?? '').split(delimiter)
  const found = process.env.CHROMIUM ?? folders.flatMap((at) => NAMES.map((name) => join(at, name))).find(existsSync)
  if (!found) throw new Error('The browser tests need chromium on PATH, or its path in CHROMIUM')
  return found
}

/** One for all the tests of a file. */
let launched
after(async () => (await launched)?.close())

/**
 * A page in a headless Chromium that closes with the test. `errors` collects its uncaught exceptions and console errors.
 * `options` are Playwright's for `newPage`, such as `viewport`.
 */
export async function openPage(t, options) {
  launched ??= chromium.launch({ executablePath: findChromium(), args: ['--disable-gpu', '--disable-quic'] })
  const page = await (await launched).newPage(options)
  t.after(() => page.close())
  // Some states take 10 s to come or go, and the machine may be busy.
  page.setDefaultTimeout(60_000)
  const errors = []
  page.on('pageerror', (error) => errors.push(error.message))
  page.on('console', (message) => message.type() === 'error' && errors.push(message.text()))
  return { page, errors }
}
