// Each set of options fits its constructor without a cast.
import { createOpenAI } from '@ai-sdk/openai'
import { ChatOpenAI, OpenAIEmbeddings } from '@langchain/openai'
import { ProtectedClient } from 'llm-breakwater'
import OpenAI from 'openai'

// The AI SDK's declarations expect this type from the DOM library.
declare global {
  type HeadersInit = NonNullable<RequestInit['headers']>
}

const client = new ProtectedClient()

export const sdks = [
  new OpenAI(client.optionsFor('openai')),
  createOpenAI(client.optionsFor('ai')),
  new ChatOpenAI({ model: 'model', ...client.optionsFor('langchain') }),
  new OpenAIEmbeddings({ model: 'model', ...client.optionsFor('langchain') }),
]

// @ts-expect-error There are no options for this one.
client.optionsFor('other')
