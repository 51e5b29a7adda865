'use strict'
// Finds the addon: a binary built in place, else this platform's package. Failing that, it says what to do.
const { existsSync } = require('node:fs')
const { join } = require('node:path')
const { platformNames } = require('./platform')

const BUILD_IT = 'install it from its git URL with Rust 1.88 or later on the PATH, or run `npm run build` in a checkout'
const REINSTALL = 'delete node_modules and the lock file, then install again without --omit=optional or --no-optional'

/** @returns {{ version: string, optionalDependencies?: Record<string, string> }} */
const manifest = () => require('../../package.json')

/** @param {string} platform @returns {string | undefined} */
function packagedBinary(platform) {
  const name = `llm-breakwater-${platform}`
  let file
  try {
    file = require.resolve(name)
  } catch {
    return undefined
  }
  const [found, wanted] = [require(join(file, '..', 'package.json')).version, manifest().version]
  if (found === wanted) return file
  throw new Error(`llm-breakwater ${wanted} found ${name} ${found}, but the versions must match: ${REINSTALL}.`)
}

/** @param {string} platform */
function localBinary(platform) {
  // An app that was bundled into an ES module has no __dirname.
  const file = typeof __dirname === 'string' && join(__dirname, '../..', `llm-breakwater.${platform}.node`)
  return file && existsSync(file) ? file : undefined
}

/** @param {string} platform */
function whyMissing(platform) {
  const name = `llm-breakwater-${platform}`
  const bundled = "If the app is bundled, keep this package out of it (esbuild's --external:llm-breakwater)."
  if (!manifest().optionalDependencies?.[name]) {
    return `llm-breakwater has no binary for ${platform}. To build one, ${BUILD_IT}.\n${bundled}`
  }
  return [
    `llm-breakwater cannot find its binary for ${platform}, which comes in the optional dependency ${name}.`,
    'npm can leave it out of a lock file made on another platform (https://github.com/npm/cli/issues/4828), and',
    `node_modules copied from another platform lacks it too. To fix it, ${REINSTALL}.`,
    bundled,
  ].join('\n')
}

/** @returns {typeof import('./native')} */
function load() {
  const platforms = platformNames()
  const file = platforms.map(localBinary).find(Boolean) ?? platforms.map(packagedBinary).find(Boolean)
  if (!file) throw new Error(whyMissing(platforms[0]))
  try {
    return require(file)
  } catch (cause) {
    const advice = `If the file is damaged, ${REINSTALL}. If this system is too old for it, ${BUILD_IT}.`
    throw new Error(`llm-breakwater could not load ${file}: ${/** @type {Error} */ (cause).message}\n${advice}`, {
      cause,
    })
  }
}

module.exports = load()
