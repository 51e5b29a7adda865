// Packs the main package, with no binary and no script, and a package around each binary.
import { execSync } from 'node:child_process'
import { cpSync, existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { binaryName, root } from '../cargo.mjs'
import { PLATFORMS } from './targets.mjs'

/** @typedef {{ name: string, file: string }} Tarball */

const source = JSON.parse(readFileSync(join(root, 'package.json'), 'utf8'))

/** @param {string} platform */
const packageName = (platform) => `${source.name}-${platform}`

/** @param {string} folder @param {object} manifest @param {string[]} files From the checkout. */
function stage(folder, manifest, files) {
  mkdirSync(folder)
  writeFileSync(join(folder, 'package.json'), `${JSON.stringify(manifest, null, 2)}\n`)
  const present = ['LICENSE', ...files].filter((file) => existsSync(join(root, file)))
  for (const file of present) cpSync(join(root, file), join(folder, file), { recursive: true })
}

/**
 * `npm ci` and Deno fail on an optional dependency that does not exist. So the checkout lists no platform package, and
 * a release only those that it has.
 * @param {string} folder @param {string[]} platforms
 */
function stageMain(folder, platforms) {
  const files = source.files.filter((/** @type {string} */ file) => file !== '*.node')
  const optionalDependencies = Object.fromEntries(platforms.map((platform) => [packageName(platform), source.version]))
  const manifest = { ...source, files, optionalDependencies, scripts: undefined, devDependencies: undefined }
  stage(folder, manifest, ['README.md', ...files])
}

/** @param {string} folder @param {string} platform @param {string} binaries */
function stagePlatform(folder, platform, binaries) {
  const [os, cpu, abi] = platform.split('-')
  const { version, license, repository, engines } = source
  const [name, main] = [packageName(platform), binaryName(platform)]
  const description = `The ${platform} binary of ${source.name}, which installs it by itself`
  const libc = { gnu: ['glibc'], musl: ['musl'] }[abi]
  stage(folder, { name, version, description, license, repository, engines, main, os: [os], cpu: [cpu], libc }, [])
  cpSync(join(binaries, main), join(folder, main))
  writeFileSync(join(folder, 'README.md'), `# ${name}\n\n${description}.\n`)
}

/**
 * @param {string} binaries A folder. Each platform that has a binary there gets a package.
 * @param {string} destination
 * @returns {{ main: Tarball, byPlatform: Map<string, Tarball> }}
 */
export function packTarballs(binaries, destination) {
  const platforms = PLATFORMS.filter((platform) => existsSync(join(binaries, binaryName(platform))))
  if (platforms.length === 0) throw new Error(`${binaries} holds no binary`)
  const staging = mkdtempSync(join(tmpdir(), 'llm-breakwater-pack-'))
  try {
    stageMain(join(staging, 'main'), platforms)
    for (const platform of platforms) stagePlatform(join(staging, platform), platform, binaries)
    mkdirSync(destination, { recursive: true })
    const folders = ['main', ...platforms].map((folder) => `./${folder}`).join(' ')
    const env = { ...process.env, npm_config_pack_destination: destination }
    execSync(`npm pack --loglevel=error ${folders}`, { cwd: staging, env })
    const tarball = (/** @type {string} */ name) => ({ name, file: join(destination, `${name}-${source.version}.tgz`) })
    const byPlatform = new Map(platforms.map((platform) => [platform, tarball(packageName(platform))]))
    return { main: tarball(source.name), byPlatform }
  } finally {
    rmSync(staging, { recursive: true })
  }
}
