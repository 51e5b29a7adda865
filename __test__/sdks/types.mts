// Each set of options fits its constructor without a cast.
import { createAnthropic } from '@ai-sdk/anthropic'
import { createGoogleGenerativeAI } from '@ai-sdk/google'
import { createOpenAI } from '@ai-sdk/openai'
import Anthropic from '@anthropic-ai/sdk'
import { GoogleGenAI } from '@google/genai'
import { ChatAnthropic } from '@langchain/anthropic'
import { ChatOpenAI } from '@langchain/openai'
import OpenAI from 'openai'
import { ProtectedClient } from '../../index.mjs'

const client = new ProtectedClient()

export const sdks = [
  new OpenAI(client.optionsFor('openai', { priority: 1 })),
  new Anthropic(client.optionsFor('anthropic')),
  new GoogleGenAI(client.optionsFor('google')),
  createOpenAI(client.optionsFor('ai')),
  createAnthropic(client.optionsFor('ai')),
  createGoogleGenerativeAI(client.optionsFor('ai')),
  new ChatOpenAI({ model: 'model', ...client.optionsFor('langchain') }),
  new ChatAnthropic({ model: 'model', ...client.optionsFor('langchain') }),
]
