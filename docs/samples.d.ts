// Names that the samples in the docs may use without declaring them. Only scripts/check-docs.mjs reads this.
import type * as breakwater from 'llm-breakwater'

declare global {
  const ProtectedClient: typeof breakwater.ProtectedClient
  const RateLimitMonitor: typeof breakwater.RateLimitMonitor
  const startMockProvider: typeof import('llm-breakwater/testing').startMockProvider
  const http: typeof import('node:http')
  const register: import('prom-client').Registry

  const client: breakwater.ProtectedClient
  const support: breakwater.ProtectedClient
  const search: breakwater.ProtectedClient
  const providers: breakwater.ClientOptions['providers']
  const messages: breakwater.Message[]
  const signal: AbortSignal

  // The reader's own app.
  const app: import('express').Express
  const requireAdmin: import('express').RequestHandler
  const log: { info(fields: object): void }
  const pager: { send(text: string): void }
  function loadOrder(id: number): Promise<object>
  function searchFaq(messages: readonly breakwater.Message[]): Promise<string>

  namespace NodeJS {
    interface ProcessEnv {
      AZURE_OPENAI_API_KEY: string
    }
  }
}
