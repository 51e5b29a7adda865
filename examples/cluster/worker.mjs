// One worker. The `redis` option is all that makes it part of a fleet.
import { ProtectedClient } from 'llm-breakwater'

const client = new ProtectedClient({
  baseURL: process.env.BASE_URL,
  apiKey: process.env.API_KEY,
  model: 'mock-model',
  redis: process.env.REDIS_URL || undefined,
})
client.on('redis', ({ connected, reason }) => {
  if (!connected) console.log(`Worker ${process.pid} goes on alone: ${reason}`)
})

/** @param {unknown} _ @param {number} index */
const ask = (_, index) => client.chatCompletion({ messages: [{ role: 'user', content: `Question ${index}` }] })

process.on('message', async (calls) => {
  const outcomes = await Promise.allSettled(Array.from({ length: Number(calls) }, ask))
  process.send?.(outcomes.filter(({ status }) => status === 'fulfilled').length)
})
process.send?.('ready')
