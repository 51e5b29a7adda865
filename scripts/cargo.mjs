// Compiles the addon and puts it under the name that the loader looks for.
import { spawnSync } from 'node:child_process'
import { copyFileSync, mkdirSync, renameSync } from 'node:fs'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { platformNames } from '../js/bridge/platform.js'

export const root = fileURLToPath(new URL('..', import.meta.url))
export const [thisPlatform] = platformNames()

/** @param {string} platform */
export const binaryName = (platform) => `llm-breakwater.${platform}.node`

/** `cargo build` would also make the rlib that tests link to, and then silently skip link-time optimisation. */
const ADDON_ONLY = ['rustc', '--lib', '--crate-type', 'cdylib']

/**
 * @param {string[]} args Cargo's options.
 * @param {{ program?: string, platform?: string, folder?: string, env?: NodeJS.ProcessEnv }} [options]
 */
export function compile(args, { program = 'cargo', platform = thisPlatform, folder = root, env = process.env } = {}) {
  // Rust links the C library statically on musl, which rules out a shared library; on Windows it does not, and users
  // would need Microsoft's redistributable.
  const linking = { musl: '-crt-static', msvc: '+crt-static' }[platform.split('-')[2]]
  const cargo = spawnSync(program, [...ADDON_ONLY, ...args, '--message-format', 'json-render-diagnostics'], {
    cwd: root,
    env: linking ? { ...env, RUSTFLAGS: `${env.RUSTFLAGS ?? ''} -C target-feature=${linking}` } : env,
    stdio: ['ignore', 'pipe', 'inherit'],
    maxBuffer: Infinity,
  })
  if (cargo.error) {
    console.error(`Could not run cargo (${cargo.error.message}).`)
    console.error('Building llm-breakwater needs Rust 1.88 or later (https://rustup.rs) and a C compiler.')
  }
  if (cargo.status !== 0) process.exit(cargo.status ?? 1)

  // The target folder can be anywhere, so the path comes from Cargo.
  const messages = cargo.stdout.toString().trim().split('\n')
  const files = messages.flatMap((line) => JSON.parse(line).filenames ?? [])
  const library = files.findLast((file) => /llm_breakwater\.(so|dylib|dll)$/.test(file))
  // Writing over a loaded library crashes the processes that use it; a rename leaves them the old file.
  const partial = join(folder, `partial-${process.pid}.node`)
  mkdirSync(folder, { recursive: true })
  copyFileSync(library, partial)
  renameSync(partial, join(folder, binaryName(platform)))
  console.error(`Built ${binaryName(platform)}`)
}
