// Installs the programs that releases and install tests need, once, into a cache outside the checkout.
import { execFileSync, spawnSync } from 'node:child_process'
import { existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { homedir } from 'node:os'
import { dirname, join } from 'node:path'

export const cache = join(process.env.XDG_CACHE_HOME ?? join(homedir(), '.cache'), 'llm-breakwater')

/** @param {string} program */
export const isOnPath = (program) => !spawnSync(program, ['--version']).error

/** @param {string} program @param {string[]} args */
const run = (program, args) => execFileSync(program, args, { stdio: ['ignore', 2, 2] })

/**
 * @param {string} name
 * @param {string[]} packages
 * @param {(folder: string) => void} install
 * @returns {string} The folder. An install that was cut short, or of other packages, is done again.
 */
export function cached(name, packages, install) {
  const folder = join(cache, name)
  const receipt = join(folder, 'installed.txt')
  if (existsSync(receipt) && readFileSync(receipt, 'utf8') === packages.join(' ')) return folder
  console.error(`Installing ${packages.join(' ')} in ${folder}`)
  rmSync(folder, { recursive: true, force: true })
  mkdirSync(dirname(folder), { recursive: true })
  install(folder)
  writeFileSync(receipt, packages.join(' '))
  return folder
}

/** @param {string} name @param {string[]} packages @returns {string | undefined} Nothing without micromamba. */
export function fromCondaForge(name, packages) {
  if (!isOnPath('micromamba')) return undefined
  const args = ['create', '--yes', '--quiet', '--channel', 'conda-forge', ...packages]
  const install = (/** @type {string} */ folder) => run('micromamba', [...args, '--prefix', folder])
  return join(cached(name, packages, install), 'bin')
}

/** @param {string} name @param {string[]} packages */
export function fromPyPI(name, packages) {
  const install = (/** @type {string} */ folder) => {
    run('python3', ['-m', 'venv', folder])
    run(join(folder, 'bin', 'pip'), ['install', '--quiet', ...packages])
  }
  return join(cached(name, packages, install), 'bin')
}

/** @param {string} name @param {string[]} packages */
export function fromNpm(name, packages) {
  const args = ['install', '--ignore-scripts', '--no-audit', '--no-fund', ...packages]
  const install = (/** @type {string} */ folder) => run('npm', [...args, '--prefix', folder])
  return join(cached(name, packages, install), 'node_modules', '.bin')
}
