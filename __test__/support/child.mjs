import { execFile } from 'node:child_process'
import { fileURLToPath } from 'node:url'
import { promisify } from 'node:util'

const PRELUDE = `
  const { GlobalRequestQueue, ProtectedClient, SafeRetryHandler } = require('llm-breakwater')
  const { setTimeout: sleep } = require('node:timers/promises')
  const messages = [{ role: 'user', content: 'hi' }]
`
const PRINT = 'console.log(JSON.stringify(result ?? null))'
const ROOT = fileURLToPath(new URL('../..', import.meta.url))

/** The source of a script that runs `main(input)`, which sees the prelude's names and nothing of its own file. */
export function scriptOf(main, input, then = PRINT, prelude = PRELUDE) {
  return `${prelude}; Promise.resolve((${main})(${JSON.stringify(input)})).then((result) => ${then})`
}

/** Runs `main` in a process with only the variables in `env`. Rejects unless it ends by itself, with no warning. */
export async function inChild(main, input, env = {}, prelude = PRELUDE) {
  const args = ['--expose-gc', '-e', scriptOf(main, input, PRINT, prelude)]
  const options = { cwd: ROOT, env: { SystemRoot: process.env.SystemRoot, ...env }, timeout: 30_000 }
  const { stdout, stderr } = await promisify(execFile)(process.execPath, args, options)
  if (stderr) throw new Error(stderr)
  return JSON.parse(stdout)
}
