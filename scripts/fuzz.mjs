// Fuzzes the parsers with cargo-fuzz, one target after another. Usage: npm run fuzz -- [target ...] [--minutes 3]
import { spawnSync } from 'node:child_process'
import { mkdirSync, readdirSync } from 'node:fs'
import { join } from 'node:path'
import { parseArgs } from 'node:util'
import { root } from './napi.mjs'
import { fromCratesIo, withPrograms } from './tools.mjs'

const TARGETS = readdirSync(join(root, 'fuzz/seeds'))

const { values, positionals } = parseArgs({
  options: { minutes: { type: 'string', default: '3' } },
  allowPositionals: true,
})
const seconds = Math.ceil(Number(values.minutes) * 60)
if (!(seconds > 0) || positionals.some((target) => !TARGETS.includes(target))) {
  console.error(`--minutes takes a positive number, and the targets are ${TARGETS.join(', ')}.`)
  process.exit(2)
}

const env = {
  ...withPrograms(fromCratesIo('cargo-fuzz', ['cargo-fuzz@0.13.2']), process.env),
  // A finding needs a backtrace, and its fix a quick rebuild.
  CARGO_PROFILE_RELEASE_STRIP: 'false',
  CARGO_PROFILE_RELEASE_LTO: 'false',
  CARGO_PROFILE_RELEASE_OPT_LEVEL: '1',
}
const failed = (positionals.length > 0 ? positionals : TARGETS).filter((target) => {
  // New inputs go to the first folder.
  const [corpus, seeds] = ['corpus', 'seeds'].map((folder) => join(root, 'fuzz', folder, target))
  mkdirSync(corpus, { recursive: true })
  // Sanitizers need a nightly Rust.
  const build = ['--sanitizer', 'none', '--target-dir', 'target/fuzz']
  const limits = [`-max_total_time=${seconds}`, '-timeout=10', '-dict=fuzz/json.dict']
  const args = ['fuzz', 'run', ...build, target, corpus, seeds, '--', ...limits]
  return spawnSync('cargo', args, { cwd: root, env, stdio: 'inherit' }).status !== 0
})
console.log(failed.length > 0 ? `Failed: ${failed.join(', ')}` : 'Nothing was found')
process.exitCode = failed.length > 0 ? 1 : 0
