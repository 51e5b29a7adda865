// Packs the main package, with no binary and no script, and a package around each binary.
import { execSync } from 'node:child_process'
import { cpSync, existsSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { binaryName, manifest, napi, root, targets, writeLoader } from '../napi.mjs'

/** @typedef {{ name: string, file: string }} Tarball */

/** @param {string} platform */
const packageName = (platform) => `${manifest.name}-${platform}`

/** @param {string} folder @param {object} changes */
function writeManifest(folder, changes) {
  const released = { ...manifest, scripts: undefined, devDependencies: undefined, ...changes }
  writeFileSync(join(folder, 'package.json'), `${JSON.stringify(released, null, 2)}\n`)
}

/** Each goes to npm/<platform>. @param {string} folder @param {string} binaries @param {Map<string, string>} built */
function stagePlatforms(folder, binaries, built) {
  writeManifest(folder, { napi: { ...manifest.napi, targets: [...built.values()] } })
  napi(['create-npm-dirs', '--cwd', folder])
  for (const platform of built.keys()) {
    cpSync(join(binaries, binaryName(platform)), join(folder, 'npm', platform, binaryName(platform)))
    cpSync(join(root, 'LICENSE'), join(folder, 'npm', platform, 'LICENSE'))
  }
}

/**
 * `npm ci` and Deno fail on an optional dependency that does not exist. So the checkout lists no platform package, and
 * a release only those that it has.
 * @param {string} folder @param {string[]} platforms
 */
async function stageMain(folder, platforms) {
  /** @type {string[]} */
  const files = manifest.files.filter((/** @type {string} */ file) => !file.endsWith('.node'))
  for (const file of ['LICENSE', 'README.md', ...files]) {
    if (existsSync(join(root, file))) cpSync(join(root, file), join(folder, file), { recursive: true })
  }
  await writeLoader(join(folder, 'addon'))
  const optionalDependencies = Object.fromEntries(platforms.map((it) => [packageName(it), manifest.version]))
  writeManifest(folder, { files, optionalDependencies })
}

/**
 * @param {string} binaries A folder. Each platform that has a binary there gets a package.
 * @param {string} destination
 * @returns {Promise<{ main: Tarball, byPlatform: Map<string, Tarball> }>}
 */
export async function packTarballs(binaries, destination) {
  const built = new Map([...(await targets())].filter(([platform]) => existsSync(join(binaries, binaryName(platform)))))
  if (built.size === 0) throw new Error(`${binaries} holds no binary`)
  const platforms = [...built.keys()]
  const staging = mkdtempSync(join(tmpdir(), 'llm-breakwater-pack-'))
  try {
    stagePlatforms(staging, binaries, built)
    await stageMain(staging, platforms)
    mkdirSync(destination, { recursive: true })
    const folders = ['.', ...platforms.map((platform) => `./npm/${platform}`)].join(' ')
    const env = { ...process.env, npm_config_pack_destination: destination }
    execSync(`npm pack --loglevel=error ${folders}`, { cwd: staging, env })
  } finally {
    rmSync(staging, { recursive: true })
  }
  const tarball = (/** @type {string} */ name) => ({ name, file: join(destination, `${name}-${manifest.version}.tgz`) })
  const byPlatform = new Map(platforms.map((platform) => [platform, tarball(packageName(platform))]))
  return { main: tarball(manifest.name), byPlatform }
}
