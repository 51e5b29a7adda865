// Requests and answers in OpenAI's shapes. Values typed by the `openai` package fit these without a cast, and answers
// fit its types. Fields that are not listed pass through in both directions.

/** `any`, because TypeScript lets no interface be assigned to an index signature of `unknown`. */
interface Open {
  [field: string]: any
}

export interface ChatRequest extends Open {
  messages: readonly Message[]
  /** Default: the endpoint's `model`. */
  model?: string
  max_tokens?: number | null
  max_completion_tokens?: number | null
  temperature?: number | null
  top_p?: number | null
  n?: number | null
  seed?: number | null
  stop?: string | readonly string[] | null
  stream?: boolean | null
  stream_options?: ({ include_usage?: boolean } & Open) | null
  tools?: readonly Tool[]
  tool_choice?: 'auto' | 'none' | 'required' | ({ type: string } & Open)
  parallel_tool_calls?: boolean
  response_format?: ResponseFormat
  user?: string
}

export interface Message extends Open {
  /** Any string is accepted, so that messages built in a variable need no `as const`. */
  role: 'system' | 'developer' | 'user' | 'assistant' | 'tool' | (string & {})
  content?: string | readonly ContentPart[] | null
  name?: string
  tool_calls?: readonly ({ id: string; type: string } & Open)[]
  tool_call_id?: string
  reasoning_content?: string | null
  thinking_blocks?: readonly ThinkingBlock[]
}

export interface ContentPart extends Open {
  type: 'text' | 'image_url' | (string & {})
  text?: string
  image_url?: { url: string; detail?: string }
}

export interface Tool extends Open {
  type: 'function' | (string & {})
  function?: { name: string; description?: string; parameters?: Open; strict?: boolean | null }
}

export interface ResponseFormat extends Open {
  type: 'text' | 'json_object' | 'json_schema' | (string & {})
  json_schema?: { name: string; description?: string; schema?: Open; strict?: boolean | null }
}

export interface ChatCompletion extends Open {
  id: string
  object: 'chat.completion'
  created: number
  model: string
  choices: Choice[]
  usage?: Usage
}

export interface Choice extends Open {
  index: number
  message: AssistantMessage
  finish_reason: FinishReason
  logprobs: Logprobs | null
}

export type FinishReason = 'stop' | 'length' | 'tool_calls' | 'content_filter' | 'function_call'

export interface AssistantMessage extends Open {
  role: 'assistant'
  content: string | null
  refusal: string | null
  tool_calls?: ToolCall[]
  /** What the model thought before it answered, from providers that show it, such as DeepSeek and Anthropic. */
  reasoning_content?: string | null
  /** Claude's signed thinking before a tool call. Keep it in the history: Claude needs it back with the results. */
  thinking_blocks?: ThinkingBlock[]
}

export type ThinkingBlock =
  | { type: 'thinking'; thinking: string; signature: string }
  | { type: 'redacted_thinking'; data: string }

export type ToolCall = FunctionToolCall | CustomToolCall

export interface FunctionToolCall extends Open {
  id: string
  type: 'function'
  /** `arguments` is JSON text as the model wrote it, and may not parse. */
  function: { name: string; arguments: string }
}

export interface CustomToolCall extends Open {
  id: string
  type: 'custom'
  custom: { name: string; input: string }
}

export interface Logprobs {
  content: TokenLogprob[] | null
  refusal: TokenLogprob[] | null
}

export interface TokenLogprob {
  token: string
  logprob: number
  bytes: number[] | null
  top_logprobs: Omit<TokenLogprob, 'top_logprobs'>[]
}

export interface Usage extends Open {
  prompt_tokens: number
  completion_tokens: number
  total_tokens: number
  prompt_tokens_details?: { cached_tokens?: number } & Open
  completion_tokens_details?: { reasoning_tokens?: number } & Open
}

export interface ChatChunk extends Open {
  id: string
  object: 'chat.completion.chunk'
  created: number
  model: string
  /** Empty in a chunk that carries only usage. */
  choices: ChunkChoice[]
  usage?: Usage | null
}

export interface ChunkChoice extends Open {
  index: number
  delta: Delta
  finish_reason: FinishReason | null
}

export interface Delta extends Open {
  role?: 'system' | 'developer' | 'user' | 'assistant' | 'tool'
  content?: string | null
  refusal?: string | null
  tool_calls?: ToolCallDelta[]
  reasoning_content?: string | null
  /** Whole, in the last chunk. */
  thinking_blocks?: ThinkingBlock[]
}

export interface ToolCallDelta extends Open {
  index: number
  id?: string
  type?: 'function'
  function?: { name?: string; arguments?: string }
}

export interface EmbeddingRequest extends Open {
  input: string | readonly string[] | readonly number[] | readonly (readonly number[])[]
  /** Default: the endpoint's `model`. */
  model?: string
  dimensions?: number
  encoding_format?: 'float' | 'base64'
  user?: string
}

export interface Embeddings extends Open {
  object: 'list'
  model: string
  data: Embedding[]
  usage: { prompt_tokens: number; total_tokens: number } & Open
}

export interface Embedding extends Open {
  object: 'embedding'
  index: number
  /** A string at run time if the request asked for base64, as in the `openai` package. */
  embedding: number[]
}

// Keeps `Open` private: without this line, a declaration file exports everything in it.
export {}
