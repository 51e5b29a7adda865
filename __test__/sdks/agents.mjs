// A streamed tool loop in each SDK, as its own guide would write it. Each resolves to the last step's text.
import { createAnthropic } from '@ai-sdk/anthropic'
import { createGoogleGenerativeAI } from '@ai-sdk/google'
import { createOpenAI } from '@ai-sdk/openai'
import Anthropic from '@anthropic-ai/sdk'
import { GoogleGenAI } from '@google/genai'
import { ChatAnthropic } from '@langchain/anthropic'
import { HumanMessage, SystemMessage } from '@langchain/core/messages'
import { tool as langchainTool } from '@langchain/core/tools'
import { ChatOpenAI } from '@langchain/openai'
import { Agent, OpenAIProvider, Runner, setTracingDisabled, tool as agentsTool } from '@openai/agents'
import { stepCountIs, streamText, tool as aiTool } from 'ai'
import OpenAI from 'openai'
import { QUESTION, SYSTEM, weather } from './task.mjs'

// Both would send traces to a real host.
setTracingDisabled(true)
for (const name of Object.keys(process.env)) if (/^LANG(SMITH|CHAIN)_/.test(name)) delete process.env[name]

const { name, description, parameters, schema, run } = weather
const MOST_STEPS = 4
const user = { role: 'user', content: QUESTION }

/** @param step Resolves to the answer's text, or to nothing once it has run the tools. */
async function loop(step) {
  for (let count = 0; count < MOST_STEPS; count++) {
    const text = await step()
    if (text !== undefined) return text
  }
  throw new Error('The loop did not end')
}

function openaiChat(options, model) {
  const tools = [{ type: 'function', function: { name, description, parameters, parse: JSON.parse, function: run } }]
  const messages = [{ role: 'system', content: SYSTEM }, user]
  return new OpenAI(options).chat.completions.runTools({ model, messages, tools, stream: true }).finalContent()
}

/** @param isStored Whether a step names the one before it, or repeats the whole conversation. */
const openaiResponses = (isStored) => (options, model) => {
  const { responses } = new OpenAI(options)
  const tools = [{ type: 'function', name, description, parameters, strict: true }]
  let state = isStored ? { input: [user] } : { input: [user], store: false, include: ['reasoning.encrypted_content'] }
  return loop(async () => {
    const stream = responses.stream({ model, instructions: SYSTEM, tools, ...state })
    let text = ''
    const output = []
    for await (const event of stream) {
      if (event.type === 'response.output_text.delta') text += event.delta
      if (event.type === 'response.output_item.done') output.push(structuredClone(event.item))
    }
    const results = output
      .filter(({ type }) => type === 'function_call')
      .map((call) => ({ type: 'function_call_output', call_id: call.call_id, output: run(JSON.parse(call.arguments)) }))
    if (results.length === 0) return text
    const { id } = await stream.finalResponse()
    state = isStored ? { previous_response_id: id, input: results } : { ...state, input: [...state.input, ...output, ...results] }
  })
}

const openaiAgents = (useResponses) => async (options, model) => {
  const modelProvider = new OpenAIProvider({ openAIClient: new OpenAI(options), useResponses })
  const tools = [agentsTool({ name, description, parameters: schema, execute: run })]
  const agent = new Agent({ name: 'Forecaster', instructions: SYSTEM, model, tools })
  const result = await new Runner({ modelProvider, tracingDisabled: true }).run(agent, QUESTION, { stream: true })
  await Array.fromAsync(result)
  await result.completed
  return result.finalOutput
}

function anthropic(options, model) {
  const sdk = new Anthropic(options)
  const messages = [user]
  const request = {
    model,
    max_tokens: 4096,
    thinking: { type: 'adaptive' },
    system: [{ type: 'text', text: SYSTEM, cache_control: { type: 'ephemeral' } }],
    tools: [{ name, description, input_schema: parameters }],
  }
  return loop(async () => {
    const stream = sdk.messages.stream({ ...request, messages })
    const { content, stop_reason: reason } = await stream.finalMessage()
    if (reason !== 'tool_use') return stream.finalText()
    const results = content
      .filter(({ type }) => type === 'tool_use')
      .map(({ id, input }) => ({ type: 'tool_result', tool_use_id: id, content: run(input) }))
    messages.push({ role: 'assistant', content }, { role: 'user', content: results })
  })
}

function google(options, model) {
  const tools = [{ functionDeclarations: [{ name, description, parametersJsonSchema: parameters }] }]
  const chat = new GoogleGenAI(options).chats.create({ model, config: { systemInstruction: SYSTEM, tools } })
  let message = QUESTION
  return loop(async () => {
    const chunks = await Array.fromAsync(await chat.sendMessageStream({ message }))
    const calls = chunks.flatMap((chunk) => chunk.functionCalls ?? [])
    if (calls.length === 0) return chunks.map((chunk) => chunk.text ?? '').join('')
    message = calls.map(({ id, args }) => ({ functionResponse: { id, name, response: { output: run(args) } } }))
  })
}

const ai = (modelFor) => async (options, model) => {
  const tools = { [name]: aiTool({ description, inputSchema: schema, execute: run }) }
  const settings = { instructions: SYSTEM, prompt: QUESTION, maxOutputTokens: 4096, stopWhen: stepCountIs(MOST_STEPS) }
  const result = streamText({ model: modelFor(options, model), tools, ...settings, onError() {} })
  for await (const part of result.stream) if (part.type === 'error') throw part.error
  return (await result.steps).at(-1).text
}

const langchain = (Chat, more) => (options, model) => {
  const tool = langchainTool(run, { name, description, schema })
  const chat = new Chat({ model, ...options, ...more }).bindTools([tool])
  const messages = [new SystemMessage(SYSTEM), new HumanMessage(QUESTION)]
  return loop(async () => {
    const chunks = await Array.fromAsync(await chat.stream(messages))
    const answer = chunks.reduce((sum, chunk) => sum.concat(chunk))
    if (answer.tool_calls.length === 0) return answer.text
    messages.push(answer, ...(await Promise.all(answer.tool_calls.map((call) => tool.invoke(call)))))
  })
}

/** `sdk` is the name for `optionsFor`, and `api` the format that it sends. */
export const AGENTS = {
  'openai, chat': { sdk: 'openai', api: 'chat', run: openaiChat },
  'openai, stored responses': { sdk: 'openai', api: 'responses', run: openaiResponses(true) },
  'openai, unstored responses': { sdk: 'openai', api: 'responses', run: openaiResponses(false) },
  '@openai/agents': { sdk: 'openai', api: 'responses', run: openaiAgents(true) },
  '@openai/agents, chat': { sdk: 'openai', api: 'chat', run: openaiAgents(false) },
  '@anthropic-ai/sdk': { sdk: 'anthropic', api: 'messages', run: anthropic },
  '@google/genai': { sdk: 'google', api: 'gemini', run: google },
  'ai, responses': { sdk: 'ai', api: 'responses', run: ai((options, model) => createOpenAI(options)(model)) },
  'ai, chat': { sdk: 'ai', api: 'chat', run: ai((options, model) => createOpenAI(options).chat(model)) },
  'ai, anthropic': { sdk: 'ai', api: 'messages', run: ai((options, model) => createAnthropic(options)(model)) },
  'ai, google': { sdk: 'ai', api: 'gemini', run: ai((options, model) => createGoogleGenerativeAI(options)(model)) },
  'LangChain, chat': { sdk: 'langchain', api: 'chat', run: langchain(ChatOpenAI) },
  'LangChain, responses': { sdk: 'langchain', api: 'responses', run: langchain(ChatOpenAI, { useResponsesApi: true }) },
  'LangChain, anthropic': { sdk: 'langchain', api: 'messages', run: langchain(ChatAnthropic) },
}
