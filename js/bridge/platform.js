'use strict'
// A binary for the wrong C library fails to load, or loads and crashes.
const { readFileSync } = require('node:fs')

/**
 * Asks the process, not the system, which may have both. `process.report` knows too, but takes longer than the whole
 * load. Where /proc is closed, the package manager's choice has to do.
 * @returns {string[]}
 */
function cLibraries() {
  // Deno would ask its user for every permission.
  if (process.versions.deno) return ['gnu', 'musl']
  try {
    return [/\/libc(\.so\.6|-2\.\d+\.so)\b/.test(readFileSync('/proc/self/maps', 'latin1')) ? 'gnu' : 'musl']
  } catch {
    return ['gnu', 'musl']
  }
}

/** @returns {string[]} This platform as napi-rs names it, such as linux-x64-gnu; the likeliest first if unsure. */
function platformNames() {
  const name = `${process.platform}-${process.arch}`
  if (process.platform === 'linux') return cLibraries().map((library) => `${name}-${library}`)
  return [process.platform === 'win32' ? `${name}-msvc` : name]
}

exports.platformNames = platformNames
