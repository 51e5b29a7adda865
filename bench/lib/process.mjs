// Each client and the mocks get a process of their own, so that none is charged for another's CPU time or garbage.
import { execFileSync, fork } from 'node:child_process'
import { availableParallelism, cpus } from 'node:os'
import { fileURLToPath } from 'node:url'

// The peers and process.threadCpuUsage need Node 24.
const execPath =
  parseInt(process.versions.node) >= 24
    ? process.execPath
    : fileURLToPath(new URL('../node_modules/.bin/node', import.meta.url))

export function describeMachine() {
  const version = execFileSync(execPath, ['--version'], { encoding: 'utf8' }).trim()
  return `Node ${version}, ${process.platform} ${process.arch}, ${availableParallelism()} cores of ${cpus()[0]?.model}`
}

/**
 * Loads a module in a new process. `call` runs one of its exports there, one at a time.
 * @param {URL} module
 */
export function startProcess(module) {
  const child = fork(new URL('host.mjs', import.meta.url), [module.href], { execPath, execArgv: ['--expose-gc'] })
  const exited = new Promise((resolve) => child.once('exit', (code, signal) => resolve(signal ?? code)))
  return {
    /** @type {(name: string, ...args: unknown[]) => Promise<any>} */
    async call(name, ...args) {
      child.send({ name, args }, () => {})
      const { value, error } = await Promise.race([
        new Promise((resolve) => child.once('message', resolve)),
        exited.then((how) => ({ error: `Its process ended (${how})` })),
      ])
      if (error) throw new Error(error)
      return value
    },
    async stop() {
      if (child.connected) child.disconnect()
      await exited
    },
  }
}
