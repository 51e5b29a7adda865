import { createOpenAI } from '@ai-sdk/openai'
import { ProtectedClient } from 'llm-breakwater'

// Made on first use, as `next build` imports each route where there may be no key. Kept on globalThis, as a module is
// evaluated once for each router and again at each reload.
export const client = () => (globalThis.llm ??= new ProtectedClient({ baseURL: process.env.MOCK_URL, baseDelay: 1 }))

export const model = () => createOpenAI(client().optionsFor('ai'))('mock-model')
