import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { fileURLToPath } from 'node:url'

/** Runs an example with none of the developer's own keys. With `mock`, that is what --live reaches. */
export function startExample(t, name, args = [], mock) {
  const env = mock && { OPENAI_API_KEY: mock.apiKey, OPENAI_BASE_URL: mock.baseURL, OPENAI_MODEL: 'live-model' }
  const script = fileURLToPath(new URL(`../../examples/${name}/main.mjs`, import.meta.url))
  const child = spawn(process.execPath, [script, ...args], { env: { PORT: '0', ...env } })
  t.after(() => child.kill())
  const output = { stdout: '', stderr: '' }
  for (const stream of ['stdout', 'stderr'])
    child[stream].setEncoding('utf8').on('data', (text) => (output[stream] += text))
  return { child, output, ended: once(child, 'close').then(([code]) => ({ code, ...output })) }
}
