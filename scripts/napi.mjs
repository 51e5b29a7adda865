// Runs @napi-rs/cli. It is loaded only on use, since `prepare` imports this file where it may not be installed.
import { spawnSync } from 'node:child_process'
import { existsSync, readFileSync } from 'node:fs'
import { createRequire } from 'node:module'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { isOnPath } from './tools.mjs'

export const root = fileURLToPath(new URL('..', import.meta.url))
/** Holds the binary and its loader. */
export const addon = join(root, 'addon')
export const manifest = JSON.parse(readFileSync(join(root, 'package.json'), 'utf8'))

function abiSuffix() {
  if (process.platform !== 'linux') return process.platform === 'win32' ? '-msvc' : ''
  const { header } = /** @type {any} */ (process.report.getReport())
  return header.glibcVersionRuntime ? '-gnu' : '-musl'
}

/** As napi-rs names it, such as linux-x64-gnu. The CLI would ask Rust, which the install tests do without. */
export const thisPlatform = `${process.platform}-${process.arch}${abiSuffix()}`

/** @param {string} platform */
export const binaryName = (platform) => `${manifest.napi.binaryName}.${platform}.node`

export const isBuilt = () => existsSync(join(addon, binaryName(thisPlatform)))

/** @returns {Promise<Map<string, string>>} The Rust target of each platform that gets a package. */
export async function targets() {
  const { readNapiConfig } = await import('@napi-rs/cli')
  const config = await readNapiConfig(join(root, 'package.json'))
  return new Map(config.targets.map(({ platformArchABI, triple }) => [platformArchABI, triple]))
}

/** Ends this process if the command fails. @param {string[]} args @param {NodeJS.ProcessEnv} [env] */
export function napi(args, env) {
  const cli = join(createRequire(import.meta.url).resolve('@napi-rs/cli/package.json'), '../dist/cli.js')
  const { status } = spawnSync(process.execPath, [cli, ...args], { cwd: root, env, stdio: ['ignore', 2, 2] })
  if (status !== 0) process.exit(status ?? 1)
}

/** @param {string[]} args For `napi build`. @param {NodeJS.ProcessEnv} env */
export function compile(args, env) {
  // Without this, users on Windows would need Microsoft's redistributable.
  const linking = process.platform === 'win32' && { RUSTFLAGS: `${env.RUSTFLAGS ?? ''} -C target-feature=+crt-static` }
  napi(['build', '--platform', '--binary-only', '--package', 'llm-breakwater-addon', ...args], { ...env, ...linking })
}

/**
 * `napi build` writes the loader only together with generated types, and packing must work with no build.
 * @param {string} outputDir
 */
export async function writeLoader(outputDir) {
  const { writeJsBinding } = await import('@napi-rs/cli')
  const { name: packageName, version, napi: { binaryName } } = manifest
  // The loader passes on every export, but is not written unless one is named.
  const idents = ['Client']
  await writeJsBinding({ platform: true, jsBinding: 'loader.js', idents, binaryName, packageName, version, outputDir })
}

/** Builds for this machine, into addon/. @param {string} profile Cargo's. */
export async function build(profile) {
  if (!isOnPath('cargo')) {
    console.error('Building llm-breakwater needs Rust 1.88 or later (https://rustup.rs) and a C compiler.')
    process.exit(1)
  }
  // The CLI assumes a cross compiler for this target, even on such a machine.
  const env = { CARGO_TARGET_AARCH64_UNKNOWN_LINUX_MUSL_LINKER: 'cc', ...process.env }
  compile(profile === 'dev' ? [] : ['--profile', profile], env)
  await writeLoader(addon)
}
