import { streamText } from 'ai'
import { model } from '../../../lib/llm.js'

export async function POST(request) {
  return streamText({ model: model(), prompt: await request.text(), abortSignal: request.signal }).toTextStreamResponse()
}
