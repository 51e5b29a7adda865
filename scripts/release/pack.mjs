// Writes the npm tarballs to release/. It publishes nothing.
// Usage: npm run release:pack -- [platform ...]     builds these, or else all of this operating system's
//        npm run release:pack -- --binaries folder  packs what was built elsewhere
import { rmSync } from 'node:fs'
import { join, resolve } from 'node:path'
import { parseArgs } from 'node:util'
import { root } from '../cargo.mjs'
import { buildFor } from './cross.mjs'
import { packTarballs } from './tarballs.mjs'
import { PLATFORMS } from './targets.mjs'

const { values, positionals } = parseArgs({ options: { binaries: { type: 'string' } }, allowPositionals: true })
const unknown = positionals.find((platform) => !PLATFORMS.includes(platform))
if (unknown) {
  console.error(`${unknown} is not one of ${PLATFORMS.join(', ')}.`)
  process.exit(2)
}

const release = join(root, 'release')
const binaries = resolve(values.binaries ?? join(release, 'binaries'))
if (!values.binaries) {
  rmSync(release, { recursive: true, force: true })
  const isNamed = positionals.length > 0
  const platforms = isNamed ? positionals : PLATFORMS.filter((platform) => platform.startsWith(process.platform))
  for (const platform of platforms) if (!buildFor(platform, binaries) && isNamed) process.exit(1)
}

const megabytes = (/** @type {number} */ bytes) => `${(bytes / 1e6).toFixed(2)} MB`
for (const { filename, size, unpackedSize } of packTarballs(binaries, release)) {
  console.log(`release/${filename}: ${megabytes(size)}, ${megabytes(unpackedSize)} unpacked`)
}
