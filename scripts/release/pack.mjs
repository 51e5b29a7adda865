// Writes the npm tarballs to release/, and runs each binary that this machine can run. It publishes nothing.
// Usage: npm run release:pack -- [platform ...]     builds these, or else all of this operating system's
//        npm run release:pack -- --binaries folder  packs what was built before or elsewhere
import { rmSync, statSync } from 'node:fs'
import { join, resolve } from 'node:path'
import { parseArgs } from 'node:util'
import { binaryName, root, targets } from '../napi.mjs'
import { buildFor } from './cross.mjs'
import { smokeTest } from './smoke.mjs'
import { packTarballs } from './tarballs.mjs'

const LARGEST_BINARY = 10_000_000
const TARGETS = await targets()
const PLATFORMS = [...TARGETS.keys()]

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
  for (const [platform, target] of TARGETS) {
    const isWanted = isNamed ? positionals.includes(platform) : platform.startsWith(process.platform)
    if (isWanted && !buildFor(target, binaries) && isNamed) process.exit(1)
  }
}

const { main, byPlatform } = await packTarballs(binaries, release)
console.log(`Wrote ${byPlatform.size + 1} tarballs to ${release}`)
for (const platform of PLATFORMS) {
  const tarball = byPlatform.get(platform)
  if (!tarball) {
    console.log(`${platform}: not built`)
    continue
  }
  const { size } = statSync(join(binaries, binaryName(platform)))
  const isTooLarge = size >= LARGEST_BINARY
  const { failed, summary } = smokeTest(platform, [main, tarball])
  console.log(`${platform}: ${(size / 1e6).toFixed(2)} MB${isTooLarge ? ' (TOO LARGE)' : ''}, ${summary}`)
  if (failed || isTooLarge) process.exitCode = 1
}
