import { startMock } from '../support/setup.mjs'

/** For each format: a model of its provider, and the `api` of an entry for it. */
export const FORMATS = {
  chat: { model: 'gpt-4.1', api: 'openai' },
  responses: { model: 'gpt-5', api: 'responses' },
  messages: { model: 'claude-sonnet-5-5', api: 'anthropic' },
  gemini: { model: 'gemini-3-pro', api: 'gemini' },
}

/** A strict, reasoning mock that speaks one format only, and its entry for `providers`. */
export async function startProvider(t, format, options) {
  const { model, api } = FORMATS[format]
  const mock = await startMock(t, { strict: true, thinking: true, apis: [format], model, ...options })
  return { ...mock, entry: { ...mock.endpoint, api } }
}

/** What `optionsFor` gives, but for a mock with no client in between. */
export function directOptions({ baseURL, apiKey }, sdk) {
  const { origin } = new URL(baseURL)
  return {
    openai: { apiKey, baseURL, maxRetries: 0 },
    anthropic: { apiKey, baseURL: origin, maxRetries: 0 },
    google: { apiKey, vertexai: false, httpOptions: { baseUrl: origin } },
    ai: { apiKey, baseURL },
    langchain: { apiKey, maxRetries: 0, configuration: { baseURL }, clientOptions: { baseURL: origin } },
  }[sdk]
}
