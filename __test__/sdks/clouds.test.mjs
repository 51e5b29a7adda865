// Each cloud's own SDK and the client send one request to one mock, and the two must be alike.
// Every SDK is given its token, so that none looks for credentials.
import assert from 'node:assert/strict'
import { test } from 'node:test'
import { AnthropicBedrockMantle } from '@anthropic-ai/bedrock-sdk'
import AnthropicFoundry from '@anthropic-ai/foundry-sdk'
import Anthropic from '@anthropic-ai/sdk'
import { AnthropicVertex } from '@anthropic-ai/vertex-sdk'
import { GoogleGenAI } from '@google/genai'
import OpenAI, { AzureOpenAI, BedrockOpenAI } from 'openai'
import { ProtectedClient } from '../../index.mjs'
import { messages, startMock } from '../support/setup.mjs'

const TOKEN = 'fake-token'
const LOCATION = '/v1/projects/shop/locations/europe-west1'
const token = async () => TOKEN
const authClient = { getRequestHeaders: async () => new Headers({ authorization: `Bearer ${TOKEN}` }) }

async function drain(stream) {
  for await (const event of await stream) assert.ok(event)
}

const CLAUDE_REQUEST = {
  max_tokens: 2000,
  thinking: { type: 'adaptive' },
  system: [{ type: 'text', text: 'Be brief.', cache_control: { type: 'ephemeral' } }],
  messages,
}
const claude = (model) => ({
  behind: (client) => new Anthropic(client.optionsFor('anthropic')),
  async use(sdk, mock) {
    await sdk.messages.create({ ...CLAUDE_REQUEST, model }, { headers: { 'anthropic-beta': 'some-beta' } })
    await drain(sdk.messages.create({ ...CLAUDE_REQUEST, model, stream: true }))
    mock.script({ body: { input_tokens: 1 } })
    await sdk.messages.countTokens({ model, messages })
  },
})
const gpt = (model, hasResponses = true) => ({
  behind: (client) => new OpenAI(client.optionsFor('openai')),
  async use(sdk) {
    await sdk.chat.completions.create({ model, messages })
    await drain(sdk.chat.completions.create({ model, messages, stream: true, stream_options: { include_usage: true } }))
    await sdk.embeddings.create({ model, input: 'hi' })
    if (hasResponses) await sdk.responses.create({ model, input: 'hi' })
  },
})
const gemini = {
  behind: (client) => new GoogleGenAI(client.optionsFor('google')),
  async use({ models }) {
    await models.generateContent({ model: 'gemini-3-pro', contents: 'hi' })
    await drain(models.generateContentStream({ model: 'gemini-3-pro', contents: 'hi' }))
  },
}
const vertexGenAI = (baseUrl) =>
  new GoogleGenAI({
    vertexai: true,
    project: 'shop',
    location: 'europe-west1',
    googleAuthOptions: { authClient },
    httpOptions: { baseUrl, apiVersion: 'v1' },
  })

const DEPLOYMENT = '/openai/deployments/gpt-4.1?api-version=2024-10-21'
const CASES = [
  ['AzureOpenAI with a key', 'azure', DEPLOYMENT, TOKEN, gpt('gpt-4.1', false), (endpoint) =>
    new AzureOpenAI({ endpoint, apiKey: TOKEN, apiVersion: '2024-10-21' })],
  ['AzureOpenAI with a token', 'azure', DEPLOYMENT, token, gpt('gpt-4.1', false), (endpoint) =>
    new AzureOpenAI({ endpoint, apiKey: '', azureADTokenProvider: token, apiVersion: '2024-10-21' })],
  ["OpenAI on Azure's v1", 'azure', '', token, gpt('gpt-4.1'), (origin) =>
    new OpenAI({ baseURL: `${origin}/openai/v1`, apiKey: token })],
  ['AnthropicFoundry with a key', 'azure', '', TOKEN, claude('claude-sonnet-5'), (origin) =>
    new AnthropicFoundry({ baseURL: `${origin}/anthropic/`, apiKey: TOKEN })],
  ['AnthropicFoundry with a token', 'azure', '', token, claude('claude-sonnet-5'), (origin) =>
    new AnthropicFoundry({ baseURL: `${origin}/anthropic/`, apiKey: '', azureADTokenProvider: token })],
  ['BedrockOpenAI', 'bedrock', '', token, gpt('openai.gpt-oss-120b'), (origin) =>
    new BedrockOpenAI({ baseURL: `${origin}/openai/v1`, bedrockTokenProvider: token })],
  ['AnthropicBedrockMantle', 'bedrock', '', token, claude('anthropic.claude-sonnet-5'), (origin) =>
    new AnthropicBedrockMantle({ baseURL: `${origin}/anthropic`, apiKey: TOKEN })],
  ['AnthropicVertex', 'vertex', LOCATION, token, claude('claude-sonnet-4-5@20250929'), (origin) =>
    new AnthropicVertex({ baseURL: `${origin}/v1`, projectId: 'shop', region: 'europe-west1', authClient })],
  ['GoogleGenAI on Vertex', 'vertex', LOCATION, token, gemini, vertexGenAI],
]

function outline({ method, path, headers, body }) {
  const meaningful = Object.entries(headers).filter(([name]) => /^(authorization|content-type|anthropic-(version|beta))$|api-key$/.test(name))
  return { method, path, headers: Object.fromEntries(meaningful), body }
}

for (const [name, provider, path, apiKey, { behind, use }, official] of CASES) {
  test(`'${provider}' sends what ${name} does`, async (t) => {
    const mock = await startMock(t)
    const { origin } = new URL(mock.baseURL)
    await use(official(origin), mock)
    const theirs = mock.requests.splice(0).map(outline)
    await use(behind(new ProtectedClient({ provider, baseURL: origin + path, apiKey, account: mock.apiKey })), mock)
    assert.ok(theirs.length >= 2)
    assert.deepEqual(mock.requests.map(outline), theirs)
  })
}

test('a Messages call goes from Anthropic to Bedrock to Vertex with its cache marks and thinking', async (t) => {
  const mocks = await Promise.all([1, 2, 3].map(() => startMock(t, { thinking: true })))
  const providers = [
    { provider: 'anthropic', baseURL: mocks[0].baseURL, apiKey: mocks[0].apiKey },
    { provider: 'bedrock', baseURL: mocks[1].baseURL, apiKey: token, models: { 'claude-sonnet-5': 'anthropic.claude-sonnet-5' } },
    { provider: 'vertex', baseURL: new URL(LOCATION, mocks[2].baseURL).href, apiKey: token },
  ]
  const sdk = new Anthropic(new ProtectedClient({ providers }).optionsFor('anthropic'))
  const { content } = await sdk.messages.create({ ...CLAUDE_REQUEST, model: 'claude-sonnet-5' })
  const request = { ...CLAUDE_REQUEST, messages: [...messages, { role: 'assistant', content }, ...messages] }
  mocks[0].set({ outage: 529 })
  mocks[1].set({ outage: 424 })
  const answer = await sdk.messages.stream({ ...request, model: 'claude-sonnet-5' }).finalMessage()

  assert.deepEqual([content[0].type, answer.content[0].type], ['thinking', 'thinking'])
  const own = [{ model: 'claude-sonnet-5' }, { model: 'anthropic.claude-sonnet-5' }, { anthropic_version: '2026-10-21' }]
  assert.deepEqual(mocks.map(({ requests }) => requests.at(-1).body), own.map((fields) => ({ ...request, stream: true, ...fields })))
})
