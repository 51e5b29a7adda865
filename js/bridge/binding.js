'use strict'
// Loads the addon through the loader that napi-rs generates. That has one error for every cause; these name the cure.
const { existsSync } = require('node:fs')

const BUILD_IT = 'install it from its git URL with Rust 1.88 or later on the PATH, or run `npm run build` in a checkout'
const REINSTALL = 'delete node_modules and the lock file, then install again without --omit=optional or --no-optional'
const BUNDLED = [
  "llm-breakwater cannot be bundled: add serverExternalPackages: ['llm-breakwater'] to next.config, or mark it external in your bundler.",
  'It is a native addon, so it must be shipped in node_modules. Outside Next.js:',
  '  esbuild: --external:llm-breakwater',
  "  webpack: externals: { 'llm-breakwater': 'commonjs llm-breakwater' }",
  "  Vite: ssr: { external: ['llm-breakwater'] }",
].join('\n')

/** @type {{ version: string, optionalDependencies?: Record<string, string> }} */
const { version, optionalDependencies = {} } = require('../../package.json')
const PLATFORM = `${process.platform}-${process.arch}`
/** On Linux, there is one for each C library. */
const PACKAGES = Object.keys(optionalDependencies).filter((name) => name.includes(PLATFORM))

/** A bundler gives this module the bundle's file name, an invented one, or none. */
const isBundled = () =>
  typeof __filename !== 'string' || !/bridge[\\/]binding\.js$/.test(__filename) || !existsSync(__filename)

/** The loader would take another version's binary, whose messages this one may not understand. @param {string} name */
function checkVersion(name) {
  let found
  try {
    found = require(require.resolve(`${name}/package.json`)).version
  } catch {
    return
  }
  if (found === version) return
  throw new Error(`llm-breakwater ${version} found ${name} ${found}, but the versions must match: ${REINSTALL}.`)
}

/** @param {any} error The loader's, with a cause for each place that it tried. */
function explain(error) {
  /** @type {string[]} */
  const tries = []
  for (let cause = error.cause; cause; cause = cause.cause) tries.push(cause.message)
  const refusal = tries.find((message) => !/^(Cannot find|Unsupported) /.test(message))
  if (refusal) {
    const advice = `If the file is damaged, ${REINSTALL}. If this system is too old for it, ${BUILD_IT}.`
    return `llm-breakwater could not load its binary: ${refusal}\n${advice}`
  }
  const name = PACKAGES.find((name) => tries.some((message) => message.includes(name)))
  if (!name) return `llm-breakwater has no binary for this platform (${PLATFORM}). To build one, ${BUILD_IT}.`
  return [
    `llm-breakwater cannot find its binary, which comes in the optional dependency ${name}.`,
    'npm can leave it out of a lock file made on another platform (https://github.com/npm/cli/issues/4828), and',
    `node_modules copied from another platform lacks it too. To fix it, ${REINSTALL}.`,
  ].join('\n')
}

/** @returns {any} */
function requireLoader() {
  try {
    // File tracers, as for Next.js's standalone output, follow this to the binary. Bundlers get no-loader.mjs.
    return require('#loader')
  } catch (cause) {
    throw new Error(explain(cause), { cause })
  }
}

/** @returns {typeof import('./native')} */
function load() {
  if (isBundled()) throw new Error(BUNDLED)
  PACKAGES.forEach(checkVersion)
  const binding = requireLoader()
  if (binding.isPlaceholder) throw new Error(BUNDLED)
  return binding
}

module.exports = load()
