// Runs `npm ci` in the folder given as its argument, unless node_modules is newer than the lock file.
import { spawnSync } from 'node:child_process'
import { statSync } from 'node:fs'
import { join } from 'node:path'

const folder = process.argv[2]

/** @param {string} file */
const modified = (file) => statSync(join(folder, file), { throwIfNoEntry: false })?.mtimeMs ?? 0

if (modified('node_modules/.package-lock.json') < modified('package-lock.json')) {
  const npm = spawnSync('npm ci --include=dev --no-audit --no-fund', { cwd: folder, stdio: 'inherit', shell: true })
  process.exit(npm.status ?? 1)
}
