// Makes many calls at once, with no retry to hide a failure, and prints how they ended.
import { closeSync, openSync } from 'node:fs'
import { ProtectedClient } from '../../index.mjs'

const { endpoints, calls, stream, spare, freeAfter } = JSON.parse(process.argv[2])
const { stdout } = process
const events = []
const clients = endpoints.map((endpoint) => new ProtectedClient({ ...endpoint, maxRetries: 0 }))
for (const client of clients) for (const name of ['open', 'retry']) client.on(name, () => events.push(name))

const held = []
try {
  while (spare !== undefined) held.push(openSync('/dev/null'))
} catch {
  held.splice(0, spare).forEach((descriptor) => closeSync(descriptor))
  if (freeAfter) setTimeout(() => held.forEach((descriptor) => closeSync(descriptor)), freeAfter)
}

async function call(index) {
  const client = clients[Math.floor((index * clients.length) / calls)]
  const result = await client.chatCompletion({ messages: [{ role: 'user', content: `${index}` }], stream })
  const { choices } = stream ? await result.finalCompletion() : result
  return choices[0].message.content === `echo: ${index}` ? 'answered' : 'wrong answer'
}

const outcomes = {}
for (const outcome of await Promise.all(Array.from({ length: calls }, (_, index) => call(index).catch(String)))) {
  outcomes[outcome] = (outcomes[outcome] ?? 0) + 1
}
stdout.write(JSON.stringify({ outcomes, events }))
