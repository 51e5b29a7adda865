// A throwaway redis-server on a free loopback port, for the tests, the benchmark and the cluster example.
import { execFile, spawn } from 'node:child_process'
import { once } from 'node:events'
import { mkdtempSync, rmSync } from 'node:fs'
import { createServer } from 'node:net'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { promisify } from 'node:util'
import { isOnPath } from './tools.mjs'

export const hasRedis = () => ['redis-server', 'redis-cli'].every(isOnPath)

export async function freePort() {
  const server = createServer().listen(0, '127.0.0.1')
  await once(server, 'listening')
  const { port } = /** @type {import('node:net').AddressInfo} */ (server.address())
  await once(server.close(), 'close')
  return port
}

/**
 * @param {Record<string, string | number>} [settings] As in redis.conf.
 * @returns {Promise<{ port: number, url: string, child: import('node:child_process').ChildProcess,
 *   cli(...words: (string | number)[]): Promise<string>, stop(): Promise<void> }>}
 */
export async function startRedis(settings = {}) {
  const port = Number(settings.port ?? (await freePort()))
  const dir = mkdtempSync(join(tmpdir(), 'llm-breakwater-redis-'))
  const all = Object.entries({ bind: '127.0.0.1', save: '', dir, port, ...settings })
  const child = spawn('redis-server', all.flatMap(([name, value]) => [`--${name}`, String(value)]))
  const kill = () => child.kill('SIGKILL')
  process.on('exit', kill)
  const ended = once(child, 'close').finally(() => {
    process.off('exit', kill)
    rmSync(dir, { recursive: true })
  })
  let log = ''
  await new Promise((resolve, reject) => {
    child.stdout.on('data', (text) => /ready to accept connections/i.test((log += text)) && resolve(undefined))
    ended.then(() => reject(new Error(`redis-server did not start:\n${log}`)), reject)
  })
  const env = { ...process.env, ...(settings.requirepass && { REDISCLI_AUTH: String(settings.requirepass) }) }
  return {
    port,
    url: `redis://127.0.0.1:${port}`,
    child,
    async cli(...words) {
      const args = ['-h', '127.0.0.1', '-p', port, ...words].map(String)
      return (await promisify(execFile)('redis-cli', args, { env })).stdout.trim()
    },
    async stop() {
      kill()
      await ended
    },
  }
}
