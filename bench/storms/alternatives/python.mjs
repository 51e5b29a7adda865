// A client that lives in a Python process. Calls go there and back as lines of JSON; serve.py is the other end.
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { dirname, join } from 'node:path'
import { createInterface } from 'node:readline'
import { fileURLToPath } from 'node:url'
import { fromPyPI } from '../../../scripts/tools.mjs'
import { completionOf, promptOf } from '../../lib/prompts.mjs'

/** @import { Client } from '../../lib/clients.mjs' */
/** @import { Setup } from './index.mjs' */

/** The whole environment: no key or proxy of the user's gets in, and nothing is downloaded or reported. */
const ENVIRONMENT = {
  HF_HUB_OFFLINE: '1',
  HF_HUB_DISABLE_TELEMETRY: '1',
  LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS: 'True',
  LITELLM_LOCAL_AUTOROUTER_PRESETS: 'True',
  LITELLM_LOCAL_BLOG_POSTS: 'True',
  LITELLM_LOCAL_MODEL_COST_MAP: 'True',
  LITELLM_LOCAL_POLICY_TEMPLATES: 'True',
  LITELLM_MODE: 'PRODUCTION', // reads no .env file
  PYTHONDONTWRITEBYTECODE: '1',
}

/**
 * @param {string} name Of the virtual environment.
 * @param {string[]} packages
 * @param {string} script In this folder.
 * @param {Setup} setup
 * @returns {Promise<Client & Required<Pick<Client, 'close'>>>}
 */
export async function startPython(name, packages, script, setup) {
  const bin = fromPyPI(name, packages)
  const args = [fileURLToPath(new URL(script, import.meta.url)), JSON.stringify(setup)]
  const child = spawn(join(bin, 'python'), args, {
    cwd: dirname(bin),
    env: { ...ENVIRONMENT, HOME: dirname(bin) },
    stdio: ['pipe', 'pipe', 'inherit'],
  })
  const exited = once(child, 'exit')
  const ended = exited.then(([code, signal]) => ({ error: `${script} ended (${signal ?? code})` }))

  /** @type {((reply: { value?: any, error?: string }) => void)[]} */
  const waiting = []
  createInterface(child.stdout).on('line', (line) => {
    const { id, ...reply } = JSON.parse(line)
    waiting[id](reply)
  })

  /** @param {{ prompt?: string }} message Without a prompt, it asks for the CPU time. */
  async function send(message) {
    child.stdin.write(`${JSON.stringify({ id: waiting.length, ...message })}\n`)
    const { value, error } = await Promise.race([new Promise((resolve) => waiting.push(resolve)), ended])
    if (error) throw new Error(error)
    return value
  }

  // The first reply comes once the script is ready.
  await send({})
  return {
    chat: async (request) => completionOf(await send({ prompt: promptOf(request) })),
    cpuMs: () => send({}),
    async close() {
      child.kill()
      await exited
    },
  }
}
