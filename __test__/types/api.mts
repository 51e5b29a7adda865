// Checked by `npm run typecheck`: each form of a call has its own result, and wrong options do not compile.
import { ProtectedClient } from 'llm-breakwater'
import type * as Api from 'llm-breakwater'

const endpoint: Api.Endpoint = { provider: 'gemini', limits: { rpm: 60 } }
const circuitBreaker: Api.BreakerOptions = { fallback: (error): Api.FallbackResult => ({ content: error.code }) }
const options: Api.ClientOptions = { providers: [{ ...endpoint, name: 'first' }], circuitBreaker }
const call: Api.CallOptions = { priority: 1, signal: AbortSignal.timeout(1) }
const client = new ProtectedClient(options)
const messages = [{ role: 'user', content: 'Hello' }]

export const text: string = await client.chatCompletion(messages, undefined, call)
export const meta: Api.Meta = (await client.chatCompletion({ messages }, call)).meta
export const stream: Api.ChatStream = await client.chatCompletion({ messages, stream: true })
export const vector: number[] = (await client.embeddings({ input: 'Hello' })).data[0].embedding
export const status: Api.Status = client.getStatus()
export const probed: Api.ProviderStatus[] = await client.checkHealth()
export const report: Api.Report = client.monitor.getReport()

client.on('retry', (...args: Api.Events['retry']) => args[0].delay.toFixed())
for await (const result of client.batch([1], { request: (item) => ({ messages, seed: item }) })) {
  // @ts-expect-error An item may have failed.
  void result.response
  if (!result.error) result.response.meta.attempts.toFixed(result.item)
}

// @ts-expect-error Misspelt.
new ProtectedClient({ maxRetry: 3 })
// @ts-expect-error The short form's second argument is the model.
void client.chatCompletion(messages, call)
// @ts-expect-error An event's listener is typed.
client.on('open', ({ delay }) => delay)
