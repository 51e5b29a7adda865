// Runs a platform's tarballs, so that a binary which links but does not work is found before anyone installs it.
import { execFileSync, spawnSync } from 'node:child_process'
import { copyFileSync, mkdirSync, mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { binaryName, root, thisPlatform } from '../napi.mjs'
import { runtimeFor } from './runtimes.mjs'

/**
 * @param {string} platform
 * @param {import('./tarballs.mjs').Tarball[]} tarballs The main package's and this platform's.
 * @returns {{ failed: boolean, summary: string }}
 */
export function smokeTest(platform, tarballs) {
  const runtime = runtimeFor(platform)
  if ('needs' in runtime) return { failed: false, summary: `not run: needs ${runtime.needs}` }
  const app = mkdtempSync(join(tmpdir(), 'llm-breakwater-smoke-'))
  try {
    for (const { name, file } of tarballs) {
      const cwd = join(app, 'node_modules', name)
      mkdirSync(cwd, { recursive: true })
      // GNU tar would take a Windows drive letter for a host.
      copyFileSync(file, join(cwd, 'package.tgz'))
      execFileSync('tar', ['-xzf', 'package.tgz', '--strip-components=1'], { cwd })
    }
    const [program, ...args] = [...runtime.command, join(root, '__test__/install/smoke.mjs')]
    // The loader chooses by the system's C library, which is not this Node's when musl is only unpacked here.
    const binary = join(app, 'node_modules', tarballs[1].name, binaryName(platform))
    const isOtherLibrary = platform.endsWith('musl') !== thisPlatform.endsWith('musl')
    const env = { ...process.env, NAPI_RS_NATIVE_LIBRARY_PATH: isOtherLibrary ? binary : undefined }
    const { status } = spawnSync(program, args, { cwd: app, env, stdio: ['ignore', 'ignore', 2], timeout: 600_000 })
    return { failed: status !== 0, summary: `${status === 0 ? 'ran' : 'FAILED'} on ${runtime.description}` }
  } finally {
    rmSync(app, { recursive: true })
  }
}
