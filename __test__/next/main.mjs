// Builds a Next.js app from the packed package, and calls its standalone server, moved away from node_modules.
// Usage: npm run test:next -- [--release]
//   --release  the tarballs in release/, instead of packing the checkout's own binary
import assert from 'node:assert/strict'
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { cpSync, mkdtempSync, renameSync, rmSync } from 'node:fs'
import { createServer } from 'node:net'
import { join } from 'node:path'
import { before, describe, test } from 'node:test'
import { parseArgs } from 'node:util'
import { startMockProvider } from '../../js/testing/index.mjs'
import { manifest, root, thisPlatform } from '../../scripts/napi.mjs'
import { run, tarballsToTest, workshop } from '../install/workshop.mjs'

const BUNDLERS = ['turbopack', 'webpack']
const ADVICE = /Error: llm-breakwater [^\n]*serverExternalPackages: \['llm-breakwater'\]/
const NO_TELEMETRY = { NEXT_TELEMETRY_DISABLED: '1' }

const { release } = parseArgs({ options: { release: { type: 'boolean' } } }).values
const tarballs = await tarballsToTest(release)
const tarball = (folder, name) => `"${join(folder, `${name}-${manifest.version}.tgz`)}"`

const app = join(workshop, 'next')
cpSync(new URL('app', import.meta.url), app, { recursive: true })
await run(app, 'npm ci --ignore-scripts --prefer-offline')

/** With --no-save, it also removes what the last call installed. */
const install = (...files) => run(app, `npm install --no-save --ignore-scripts --prefer-offline ${files.join(' ')}`)
const build = (bundler, env) => run(app, `npm run build -- --${bundler}`, { ...NO_TELEMETRY, ...env })

/** Next.js takes port 0 for 3000. */
async function freePort() {
  const server = createServer().listen(0, '127.0.0.1')
  await once(server, 'listening')
  const { port } = server.address()
  await once(server.close(), 'close')
  return port
}

/** As a Dockerfile would, it takes the standalone folder alone. Gives the server's address. */
async function deploy(t, mock) {
  const cwd = join(mkdtempSync(join(workshop, 'deployed-')), 'app')
  renameSync(join(app, '.next', 'standalone'), cwd)
  const port = await freePort()
  const env = { ...NO_TELEMETRY, HOSTNAME: '127.0.0.1', PORT: port, MOCK_URL: mock.baseURL }
  const server = spawn(process.execPath, ['server.js'], { cwd, env, stdio: ['ignore', 'pipe', 'inherit'] })
  const exited = once(server, 'exit')
  t.after(async () => {
    server.kill('SIGKILL')
    await exited
    rmSync(cwd, { recursive: true })
  })
  await new Promise((resolve, reject) => {
    server.stdout.on('data', (text) => text.includes('Ready') && resolve())
    exited.then(([code]) => reject(new Error(`The server ended with ${code}`)))
  })
  return `http://127.0.0.1:${port}`
}

async function textOf(url, options) {
  const response = await fetch(url, options)
  assert.equal(response.status, 200, url)
  return response.text()
}

async function servesStandalone(t, bundler) {
  await build(bundler)
  const mock = await startMockProvider()
  t.after(() => mock.close())
  const url = await deploy(t, mock)

  // The SDK's own retries would get through two failures, but not three.
  mock.script({ status: 429, headers: { 'retry-after-ms': '10' } }, 503, 503)
  assert.equal(await textOf(`${url}/api/chat`, { method: 'POST', body: 'Hello' }), 'echo: Hello')
  assert.deepEqual(mock.requests.map(({ status }) => status), [429, 503, 503, 200])
  assert.equal(mock.requests.at(-1).body.stream, true)

  assert.match(await textOf(`${url}/?question=Why`), /<p>echo: Why<\/p>/)

  assert.match(await textOf(`${url}/api/llm`), /llm-part=script/)
  assert.match(await textOf(`${url}/api/llm?llm-part=script`), /uPlot/)
  assert.match(await textOf(`${url}/api/llm?llm-part=data`), /127\.0\.0\.1/)
}

describe("a release's tarballs", () => {
  before(() => install(tarball(tarballs, manifest.name), tarball(tarballs, `${manifest.name}-${thisPlatform}`)))

  for (const bundler of BUNDLERS) {
    test(`built by ${bundler}, the app streams, renders and serves the dashboard`, (t) => servesStandalone(t, bundler))

    test(`bundled by ${bundler}, the error's first line names the setting`, async () => {
      await assert.rejects(build(bundler, { BUNDLE_IT: '1' }), ADVICE)
    })
  }
})

describe('the tarball from `npm pack`, which holds its binary', { skip: release }, () => {
  before(async () => {
    await run(root, `npm pack --pack-destination "${workshop}"`)
    await install(tarball(workshop, manifest.name))
    await assert.rejects(run(app, `node -e "require('${manifest.name}-${thisPlatform}')"`), /Cannot find module/)
  })

  for (const bundler of BUNDLERS) {
    test(`built by ${bundler}, the app streams, renders and serves the dashboard`, (t) => servesStandalone(t, bundler))
  }
})
