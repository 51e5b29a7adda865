// llama.cpp's server and a small model, both cached outside the checkout.
import { execFileSync, spawn } from 'node:child_process'
import { once } from 'node:events'
import { mkdirSync } from 'node:fs'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { fileURLToPath } from 'node:url'
import { freePort } from '../../scripts/redis-server.mjs'
import { cached, fromCondaForge, fromPyPI } from '../../scripts/tools.mjs'

const REPOSITORY = 'HuggingFaceTB/SmolLM2-135M-Instruct'
export const SLOTS = 2
/** In tokens, for each slot. */
export const WINDOW = 512

export function serverProgram() {
  if (process.env.LLAMA_SERVER) return process.env.LLAMA_SERVER
  const folder = fromCondaForge('llama.cpp', ['llama.cpp=9222=cpu*'])
  if (!folder) throw new Error('The live tests need micromamba on PATH, or the path of llama-server in LLAMA_SERVER')
  return join(folder, 'llama-server')
}

export function modelFile() {
  const fileIn = (folder) => join(folder, 'model.gguf')
  function convert(folder) {
    const python = join(fromPyPI('gguf', ['gguf==0.19.0', 'huggingface_hub']), 'python')
    const script = fileURLToPath(new URL('convert.py', import.meta.url))
    mkdirSync(folder)
    execFileSync(python, [script, REPOSITORY, fileIn(folder)], { stdio: ['ignore', 2, 2] })
  }
  return fileIn(cached('smollm2', [REPOSITORY], convert))
}

/** Resolves once the model is loaded. `endpoint` is an entry for `providers`. */
export async function startLlama(name) {
  const [port, apiKey] = [await freePort(), `key-of-${name}`]
  // With more threads than free cores, they spin waiting for each other.
  const settings = { threads: 1, parallel: SLOTS, 'ctx-size': SLOTS * WINDOW, model: modelFile() }
  const flags = Object.entries({ ...settings, host: '127.0.0.1', port, 'api-key': apiKey })
  const args = flags.flatMap(([flag, value]) => [`--${flag}`, String(value)])
  const child = spawn(serverProgram(), [...args, '--offline'], { stdio: ['ignore', 'ignore', 'pipe'] })
  let log = ''
  child.stderr.on('data', (text) => (log += text))
  const ended = once(child, 'close')
  const kill = () => (child.kill('SIGKILL'), ended)
  process.on('exit', kill)

  const origin = `http://127.0.0.1:${port}`
  const get = (path) => fetch(origin + path, { headers: { authorization: `Bearer ${apiKey}` } })
  while (!(await get('/health').catch(() => {}))?.ok) {
    if ((child.exitCode ?? child.signalCode) !== null) throw new Error(`llama-server did not start:\n${log}`)
    await sleep(50)
  }
  return {
    endpoint: { name, baseURL: `${origin}/v1`, apiKey, model: 'smollm2' },
    slots: async () => (await get('/slots')).json(),
    kill,
  }
}
