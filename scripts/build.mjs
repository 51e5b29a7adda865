// Builds the addon and puts it where the loader looks. Usage: node scripts/build.mjs [--profile quick]
import { spawnSync } from 'node:child_process'
import { copyFileSync, renameSync } from 'node:fs'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { parseArgs } from 'node:util'

const root = fileURLToPath(new URL('..', import.meta.url))

/** @returns {string} This platform as napi-rs names it, such as linux-x64-gnu. */
function platformTriple() {
  const { platform, arch } = process
  if (platform === 'win32') return `win32-${arch}-msvc`
  if (platform !== 'linux') return `${platform}-${arch}`
  const { header } = /** @type {{ header: { glibcVersionRuntime?: string } }} */ (process.report.getReport())
  return `linux-${arch}-${header.glibcVersionRuntime ? 'gnu' : 'musl'}`
}

/**
 * @param {string} profile
 * @returns {string} The shared library's path, as Cargo reports it: the target folder can be anywhere.
 */
function compile(profile) {
  const args = ['build', '--lib', '--profile', profile, '--message-format', 'json-render-diagnostics']
  const cargo = spawnSync('cargo', args, { cwd: root, stdio: ['ignore', 'pipe', 'inherit'], maxBuffer: Infinity })
  if (cargo.error) {
    console.error(`Could not run cargo (${cargo.error.message}).`)
    console.error('Building llm-breakwater needs Rust 1.88 or later (https://rustup.rs) and a C compiler.')
  }
  if (cargo.status !== 0) process.exit(cargo.status ?? 1)
  const messages = cargo.stdout.toString().trim().split('\n')
  const files = messages.flatMap((line) => JSON.parse(line).filenames ?? [])
  return files.findLast((file) => /llm_breakwater\.(so|dylib|dll)$/.test(file))
}

const { values } = parseArgs({ options: { profile: { type: 'string', default: 'release' } } })
const library = compile(values.profile)
const name = `llm-breakwater.${platformTriple()}.node`
// Writing over a loaded library crashes the processes that use it; a rename leaves them the old file.
const partial = join(root, `partial-${process.pid}.node`)
copyFileSync(library, partial)
renameSync(partial, join(root, name))
console.log(`Built ${name} (${values.profile})`)
