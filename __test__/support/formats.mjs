// The four formats over plain HTTP, for tests that look at the bytes.
const model = 'mock-model'
const messages = [{ role: 'user', content: 'Hi' }]

export const REQUESTS = {
  chat: { model, messages },
  responses: { model, input: 'Hi' },
  messages: { model, max_tokens: 100, messages },
  gemini: { contents: [{ role: 'user', parts: [{ text: 'Hi' }] }] },
}

const PATHS = { chat: 'chat/completions', responses: 'responses', messages: 'messages' }
const headersFor = (api) => ({ 'content-type': 'application/json', ...(api === 'messages' && { 'anthropic-version': '2026-10-21' }) })

/** Straight to a mock. */
export async function postTo(mock, api, request, geminiModel = model) {
  const url = `${mock.baseURL}/${PATHS[api] ?? `models/${geminiModel}:generateContent`}`
  const response = await fetch(url, { method: 'POST', headers: headersFor(api), body: JSON.stringify(request) })
  return { status: response.status, body: await response.json() }
}
