'use strict'
// Finds the addon for this platform.
const { existsSync } = require('node:fs')
const { join } = require('node:path')

/** @returns {typeof import('./native')} */
function load() {
  const { platform, arch } = process
  const suffixes = { linux: ['-gnu', '-musl'], win32: ['-msvc'] }[/** @type {string} */ (platform)] ?? ['']
  const files = suffixes.map((suffix) => join(__dirname, '..', `llm-breakwater.${platform}-${arch}${suffix}.node`))
  const file = files.find(existsSync)
  if (!file) throw new Error(`llm-breakwater has no binary for ${platform}-${arch}. Build one with \`npm run build\`.`)
  return require(file)
}

module.exports = load()
