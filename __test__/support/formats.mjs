// The four formats over plain HTTP, for tests that look at the bytes.
import assert from 'node:assert/strict'
import { observed, startMock } from './setup.mjs'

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

/** As an SDK would send it. A string is sent as it is. */
export function postThrough(client, api, request = REQUESTS[api], { stream, headers, options } = {}) {
  const { baseURL, fetch } = client.optionsFor('openai', options)
  const path = PATHS[api] ?? `models/${model}:${stream ? 'streamGenerateContent?alt=sse' : 'generateContent'}`
  const body = typeof request === 'string' ? request : JSON.stringify(stream && PATHS[api] ? { ...request, stream } : request)
  return fetch(`${baseURL}/${path}`, { method: 'POST', headers: { ...headersFor(api), ...headers }, body })
}

/** The `api` of an entry that speaks each format. */
export const ENTRY_APIS = { chat: 'openai', responses: 'responses', messages: 'anthropic', gemini: 'gemini' }

/** A client of the providers a, b, ...: strict mocks that each speak one format. An entry is a format, or has one. */
export async function speaking(t, entries, options) {
  const list = entries.map((entry) => (typeof entry === 'string' ? { format: entry } : entry))
  const mocks = {}
  const providers = []
  for (const [index, { format, ...entry }] of list.entries()) {
    const name = 'abcd'[index]
    const mock = await startMock(t, { strict: true, apis: [format], reply: name, model: index ? `model-${name}` : model })
    mocks[name] = mock
    providers.push({ ...mock.endpoint, name, api: ENTRY_APIS[format], ...entry })
  }
  return { ...mocks, providers, ...observed({ providers, ...options }) }
}

export const eventsOf = (text) => [...text.matchAll(/^data: (\{.*)$/gm)].map(([, json]) => JSON.parse(json))

const geminiText = ({ candidates }) => candidates[0].content.parts.map(({ text }) => text).join('')
const TEXTS = {
  chat: ({ choices }) => choices[0].message.content,
  responses: ({ output }) => output.find(({ type }) => type === 'message').content[0].text,
  messages: ({ content }) => content.find(({ type }) => type === 'text').text,
  gemini: geminiText,
}
const DELTAS = {
  chat: ({ choices }) => choices[0]?.delta.content,
  responses: ({ type, delta }) => (type === 'response.output_text.delta' ? delta : ''),
  messages: ({ delta }) => delta?.text,
  gemini: geminiText,
}

/** Of an answer that must be in that format, plain or streamed. */
export async function textOf(api, responding) {
  const response = await responding
  const body = await response.text()
  assert.equal(response.status, 200, body)
  if (!response.headers.get('content-type').startsWith('text/event-stream')) return TEXTS[api](JSON.parse(body))
  return eventsOf(body).map(DELTAS[api]).join('')
}
