// Installs the programs that releases, install tests and fuzzing need, once, into a cache outside the checkout.
import { execFileSync, execSync, spawnSync } from 'node:child_process'
import { existsSync, mkdirSync, readFileSync, readdirSync, rmSync, writeFileSync } from 'node:fs'
import { homedir } from 'node:os'
import { delimiter, dirname, join } from 'node:path'

export const cache = join(process.env.XDG_CACHE_HOME ?? join(homedir(), '.cache'), 'llm-breakwater')

/** @param {string} program */
export const isOnPath = (program) => !spawnSync(program, ['--version']).error

/** @param {string} folder @param {NodeJS.ProcessEnv} env @returns {NodeJS.ProcessEnv} */
export const withPrograms = (folder, env) => ({ ...env, PATH: `${folder}${delimiter}${env.PATH}` })

/** @param {string} program @param {string[]} args @param {string} [cwd] */
const run = (program, args, cwd) => execFileSync(program, args, { cwd, stdio: ['ignore', 2, 2] })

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

/** Unoptimised, which builds sooner. @param {string} name @param {string[]} packages */
export function fromCratesIo(name, packages) {
  const args = ['install', '--quiet', '--locked', '--debug', ...packages]
  const install = (/** @type {string} */ folder) => run('cargo', [...args, '--root', folder])
  return join(cached(name, packages, install), 'bin')
}

/**
 * Unpacks one package from this system's mirror, and leaves the system as it is.
 * @param {string} name @param {string} release @param {string} architecture
 * @returns {string | undefined} The folder that stands for `/`. Nothing unless this is Debian.
 */
export function fromDebian(name, release, architecture) {
  const mirrors = spawnSync('apt-get', ['indextargets', '--format', '$(REPO_URI)', 'Label: Debian'])
  const mirror = mirrors.stdout?.toString().split('\n')[0]
  if (!mirror) return undefined
  return cached(`${name}-${architecture}`, [`${name}/${release}`], (folder) => {
    const apt = join(folder, 'apt')
    mkdirSync(join(apt, 'partial'), { recursive: true })
    const source = `deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] ${mirror} ${release} main\n`
    writeFileSync(join(folder, 'sources.list'), source)
    const options = [
      `APT::Architectures=${architecture}`,
      `Dir::Cache=${apt}`,
      `Dir::State::Lists=${apt}`,
      `Dir::Etc::SourceList=${join(folder, 'sources.list')}`,
      'Dir::Etc::SourceParts=/dev/null',
      'quiet=2',
    ].flatMap((setting) => ['-o', setting])
    run('apt-get', [...options, 'update'])
    run('apt-get', [...options, 'download', `${name}:${architecture}`], apt)
    for (const file of readdirSync(apt)) if (file.endsWith('.deb')) run('dpkg-deb', ['-x', file, folder], apt)
    rmSync(apt, { recursive: true })
  })
}

/** Unpacks a wheel that need not run here. @param {string} requirement @param {string} platform A wheel's tag. */
export function fromWheel(requirement, platform) {
  const args = ['-m', 'pip', 'install', '--quiet', '--no-compile', '--only-binary', ':all:', '--platform', platform]
  return cached(platform, [requirement], (folder) => run('python3', [...args, '--target', folder, requirement]))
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
  // On Windows, npm is a batch file, which only a shell can start.
  const command = `npm install --ignore-scripts --no-audit --no-fund ${packages.join(' ')}`
  const install = (/** @type {string} */ folder) => execSync(`${command} --prefix "${folder}"`, { stdio: ['ignore', 2, 2] })
  return join(cached(name, packages, install), 'node_modules', '.bin')
}
