// Checked by `npm run typecheck`: each assignment must compile without a cast.
import type * as Ours from 'llm-breakwater/chat'
import type OpenAI from 'openai'

declare function given<T>(): T

export const requests: Ours.ChatRequest[] = [
  given<OpenAI.ChatCompletionCreateParamsNonStreaming>(),
  given<OpenAI.ChatCompletionCreateParams>(),
  { messages: [{ role: 'user', content: 'Hello', cache_control: {} }], top_k: 3 },
]
export const streamed: Ours.ChatRequest & { stream: true } = given<OpenAI.ChatCompletionCreateParamsStreaming>()
export const embeddingRequest: Ours.EmbeddingRequest = given<OpenAI.EmbeddingCreateParams>()

const inferred = [{ role: 'user', content: 'Hello' }]
export const conversation: Ours.Message[] = [
  ...inferred,
  given<OpenAI.ChatCompletionMessageParam>(),
  given<OpenAI.ChatCompletionMessage>(),
  given<Ours.AssistantMessage>(),
]
export const theirConversation: OpenAI.ChatCompletionMessageParam[] = [given<Ours.AssistantMessage>()]

export const completion: Ours.ChatCompletion = given<OpenAI.ChatCompletion>()
export const theirCompletion: OpenAI.ChatCompletion = given<Ours.ChatCompletion>()
export const chunk: Ours.ChatChunk = given<OpenAI.ChatCompletionChunk>()
export const theirChunk: OpenAI.ChatCompletionChunk = given<Ours.ChatChunk>()
export const embeddings: Ours.Embeddings = given<OpenAI.CreateEmbeddingResponse>()
export const theirEmbeddings: OpenAI.CreateEmbeddingResponse = given<Ours.Embeddings>()

export const unlisted: string = completion.choices[0].message.reasoning
export const thinking: Ours.ThinkingBlock[] | undefined = chunk.choices[0].delta.thinking_blocks
// @ts-expect-error Most models show no reasoning.
export const reasoning: string = completion.choices[0].message.reasoning_content

// @ts-expect-error A request needs messages.
export const noMessages: Ours.ChatRequest = { model: 'a' }
// @ts-expect-error Listed fields keep their types.
export const wrongType: Ours.ChatRequest = { messages: [], temperature: 'low' }
// @ts-expect-error An answer may have no text.
export const text: string = completion.choices[0].message.content
