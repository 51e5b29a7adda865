import { ApiError, type ChatCompletion, ProtectedClient } from 'llm-breakwater'
import { startMockProvider } from 'llm-breakwater/testing'

export async function ask(content: string): Promise<ChatCompletion | ApiError['code']> {
  const client = new ProtectedClient((await startMockProvider()).endpoint)
  // @ts-expect-error It would pass if the types had silently become `any`.
  void new ProtectedClient({ maxRetries: 'three' })
  try {
    return await client.chatCompletion({ messages: [{ role: 'user', content }] })
  } catch (error) {
    if (error instanceof ApiError) return error.code
    throw error
  }
}
