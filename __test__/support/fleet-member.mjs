// One process of a fleet. It runs what its parent asks for, and passes on its client's events.
import { ProtectedClient } from 'llm-breakwater'
import { postThrough } from './formats.mjs'

const { rotatesKey, ...given } = JSON.parse(process.argv[2])
let tokens = 0
const client = new ProtectedClient(rotatesKey ? { ...given, apiKey: () => `token-${process.pid}-${++tokens}` } : given)
for (const name of ['redis', 'open', 'close'])
  client.on(name, ({ connected, reason }) => process.send({ event: { name, connected, reason } }))

async function call({ content = 'hello', request, ...options } = {}) {
  const start = performance.now()
  const outcome = await client.chatCompletion({ messages: [{ role: 'user', content }], ...request }, options).then(
    ({ meta }) => ({ ok: true, ...meta }),
    (error) => ({ ok: false, code: error.code, message: error.message }),
  )
  return { ...outcome, ms: performance.now() - start }
}

const commands = {
  call,
  burst: (count, options) => Promise.all(Array.from({ length: count }, () => call(options))),
  async series(count, options) {
    const outcomes = []
    while (outcomes.length < count) outcomes.push(await call(options))
    return outcomes
  },
  respond: async (request) => (await postThrough(client, 'responses', request)).json(),
  status: () => client.getStatus(),
  resetLimits: () => client.resetLimits(),
  spend: (of) => client.getSpend(of ?? undefined),
  checkHealth: () => client.checkHealth(),
}
process.on('message', async ({ id, name, args }) => process.send({ id, value: await commands[name](...args) }))
process.send({ event: { name: 'ready' } })
