// Runs this folder's tests on a Node that the SDKs' newest majors support. With --install, only installs.
import { execFileSync, spawnSync } from 'node:child_process'
import { readdirSync } from 'node:fs'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { fromCondaForge } from '../../scripts/tools.mjs'

const NODE = 24
const here = fileURLToPath(new URL('.', import.meta.url))

function newNode() {
  if (Number.parseInt(process.versions.node) >= NODE) return process.execPath
  const programs = fromCondaForge(`nodejs-${NODE}`, [`nodejs=${NODE}`])
  if (!programs) throw new Error(`These tests need Node ${NODE}, or micromamba to fetch it`)
  return join(programs, 'node')
}

const node = newNode()
// This Node may be too old for the packages, which npm would warn about for each.
const env = { ...process.env, npm_config_ignore_scripts: 'true', npm_config_loglevel: 'error' }
execFileSync(process.execPath, [join(here, '../../scripts/install.mjs'), here], { env, stdio: 'inherit' })

if (!process.argv.includes('--install')) {
  const tests = readdirSync(here).filter((name) => name.endsWith('.test.mjs'))
  const args = ['--test', '--test-concurrency=2', ...process.argv.slice(2), ...tests]
  process.exitCode = spawnSync(node, args, { cwd: here, stdio: 'inherit' }).status ?? 1
}
