// Builds a platform's binary so that it also loads on systems older than the one that built it.
import { spawnSync } from 'node:child_process'
import { existsSync } from 'node:fs'
import { compile } from '../napi.mjs'
import { fromCondaForge, fromPyPI, withPrograms } from '../tools.mjs'

/** Node 20's own floor: RHEL 8, Debian 10. */
export const GLIBC = '2.28'
const ZIG = ['cargo-zigbuild==0.24.1', 'ziglang==0.14.1']
/** Without its dependencies, which are a second C compiler. */
const CONDA_RUST = [
  '--no-deps',
  'rust=1.94.0',
  'rust-src=1.94.0',
  'rust-std-x86_64-unknown-linux-gnu=1.94.0',
  'rust-std-aarch64-unknown-linux-gnu=1.94.0',
]

/** @param {string} target @param {NodeJS.ProcessEnv} env */
function hasTarget(target, env) {
  const rustc = spawnSync('rustc', ['--print', 'target-libdir', '--target', target], { env, encoding: 'utf8' })
  return rustc.status === 0 && existsSync(rustc.stdout.trim())
}

/**
 * The Rust on the PATH if it has the target, else conda-forge's, which compiles musl's standard library from source.
 * @param {string} target
 * @returns {{ env: NodeJS.ProcessEnv, args: string[] } | undefined}
 */
function rustFor(target) {
  if (hasTarget(target, process.env)) return { env: process.env, args: [] }
  const programs = process.platform === 'linux' && target.includes('linux') && fromCondaForge('rust', CONDA_RUST)
  if (!programs) return undefined
  const env = withPrograms(programs, process.env)
  if (hasTarget(target, env)) return { env, args: [] }
  return { env: { ...env, RUSTC_BOOTSTRAP: '1' }, args: ['-Zbuild-std=std,panic_unwind'] }
}

/** @param {string} target @param {string} folder @returns {boolean} False if no Rust here has the target. */
export function buildFor(target, folder) {
  const rust = rustFor(target)
  if (!rust) {
    console.error(`Did not build ${target}: run \`rustup target add ${target}\` first.`)
    return false
  }
  const isLinux = target.includes('linux')
  const env = isLinux ? withPrograms(fromPyPI('zig', ZIG), rust.env) : rust.env
  const args = ['--release', '--output-dir', folder, '--target', target.endsWith('gnu') ? `${target}.${GLIBC}` : target]
  if (isLinux) args.push('--cross-compile')
  compile([...args, '--', '--locked', ...rust.args], env)
  return true
}
