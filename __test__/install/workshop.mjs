// Empty apps outside the checkout, and a user's environment to run commands in.
import { exec } from 'node:child_process'
import { cpSync, existsSync, mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { delimiter, dirname, join } from 'node:path'
import { addon, build, isBuilt, root } from '../../scripts/napi.mjs'
import { packTarballs } from '../../scripts/release/tarballs.mjs'

export const workshop = mkdtempSync(join(tmpdir(), 'llm-breakwater-install-'))
process.on('exit', () => rmSync(workshop, { recursive: true, force: true }))

// The apps' other dependencies are borrowed, so that installing needs only the test's own registry.
mkdirSync(join(workshop, 'node_modules'))
for (const name of ['express', '@types']) {
  symlinkSync(join(root, 'node_modules', name), join(workshop, 'node_modules', name), 'junction')
}

/** Gives the folder of a release's tarballs: release/, or one packed now from the checkout's own binary. */
export async function tarballsToTest(isRelease) {
  if (isRelease) return join(root, 'release')
  if (!isBuilt()) await build('release')
  const folder = join(workshop, 'tarballs')
  await packTarballs(addon, folder)
  return folder
}

export function newApp() {
  const app = mkdtempSync(join(workshop, 'app-'))
  cpSync(new URL('app', import.meta.url), app, { recursive: true })
  writeFileSync(join(app, 'package.json'), '{ "private": true }')
  return app
}

/** `npm run` describes the checkout in variables, which a nested npm would obey. */
const isOfCheckout = (name) => /^(INIT_CWD|npm_(package_|lifecycle_|config_(local_prefix|loglevel)))/i.test(name)
const inherited = Object.entries(process.env).filter(([name]) => !isOfCheckout(name) && !/^path$/i.test(name))

const hasRust = (folder) => ['cargo', 'cargo.exe'].some((program) => existsSync(join(folder, program)))
const folders = [dirname(process.execPath), ...process.env.PATH.split(delimiter)]
const withoutRust = folders.filter((folder) => !hasRust(folder)).join(delimiter)

/** Gives what the command printed. Unless `env` has a PATH, no Rust is on it. */
export function run(cwd, command, env) {
  const quiet = { npm_config_audit: 'false', npm_config_fund: 'false', npm_config_update_notifier: 'false' }
  const options = { cwd, env: { ...Object.fromEntries(inherited), ...quiet, PATH: withoutRust, ...env } }
  return new Promise((resolve, reject) => {
    exec(command, options, (error, stdout) => {
      if (error) reject(new Error(`${error.message}${stdout}`))
      else resolve(stdout.trim())
    })
  })
}
