// A mock provider on loopback. nock and msw cannot see requests made from Rust, so tests need a real server.
// Times are in milliseconds.
import type { IncomingHttpHeaders, OutgoingHttpHeaders } from 'node:http'

/** Listens on 127.0.0.1 until `close()`. A wrong or unknown option throws a TypeError that names it. */
export function startMockProvider(options?: MockOptions): Promise<MockProvider>

export interface MockOptions extends Behaviour {
  /** Given, any other key gets a 401. Otherwise every key is accepted. */
  apiKey?: string
  /** Decides in place of `apiKey`, as for tokens that expire. */
  acceptsKey?: (key: string) => boolean
  /** For `endpoint` and /models. Requests may name any model. Default 'mock-model'. */
  model?: string
  /** Refuses what each API's real provider is known to refuse, such as a tool result with no call, or another mock's signature. */
  strict?: boolean
  /** How many of the latest requests `requests` keeps, and how many Responses stay stored. Default 1,000; `false` keeps none. */
  record?: number | false
  /** Default: a free one. */
  port?: number
  /** Serves HTTPS. The certificate must name 127.0.0.1. */
  tls?: { key: string | Buffer; cert: string | Buffer }
}

/** The options that `set` can change while the mock runs. */
export interface Behaviour {
  /** For requests that pass the limits. Default, and for `undefined`: "echo: " and the start of the last message. */
  reply?: Reply | ((request: MockRequest) => Reply | undefined | Promise<Reply | undefined>)
  /** Until an answer starts. A range is covered evenly, in the same order on every run. Default 0. */
  latency?: number | [least: number, most: number]
  /** Until an error status or a redirect is sent. Default 0. */
  refusalDelay?: number
  /** After each chunk of a stream. Default 0. */
  chunkDelay?: number
  limits?: Limits
  /** Sent in place of an answer, whatever the limits: `503`, `{ fault: 'hang' }`, `{ status: 500, every: 10 }`. */
  outage?: number | (ReplyOptions & { every?: number })
  /** In tokens. A longer prompt gets the API's own 400. */
  contextWindow?: number
  /** The others get a 404: `['chat']` is a host that lacks /responses. Default: all. */
  apis?: ApiName[]
  /** Every answer begins with some reasoning, signed as its API signs it. */
  thinking?: boolean
  /** Usage reports the prefixes of 1,024 tokens or more that came in the last five minutes; on Messages, the marked ones. */
  promptCache?: boolean
}

export type ApiName = 'chat' | 'responses' | 'messages' | 'gemini' | 'embeddings' | 'models'

/** A token is four characters. A request is charged its prompt or its token cap, whichever is more. */
export interface Limits {
  /** Requests a minute, as a bucket that starts full. */
  rpm?: number
  /** The most requests that `rpm` lets through at once. No header shows it. */
  burst?: number
  /** Tokens a minute, as a bucket that starts with `tokensLeft` (full). */
  tpm?: number
  tokensLeft?: number
  /** So many requests in each fixed window. No header shows it. */
  window?: { ms: number; requests: number }
  /** No header shows it. */
  maxConcurrent?: number
  /** Whether replies report `rpm` and `tpm` in the API's own headers. Default true. */
  headers?: boolean
  /** Whether a 429 carries Retry-After. Default false. */
  retryAfter?: boolean
  /** With `promptCache`, cached tokens are not charged. Default: on Messages only. */
  freeCacheReads?: boolean
}

/** A string is an answer's text, and a number is a status. */
export type Reply = string | number | ReplyOptions

export interface ReplyOptions {
  content?: string
  /** The text as a stream's chunks, each read only when it is due. Default: `content`, word by word. */
  chunks?: Iterable<string>
  /** Reasoning that comes first. With '', only its signature is sent. */
  thinking?: string
  /** `arguments` that are a string are sent as they are. */
  toolCalls?: { name: string; arguments?: string | object; id?: string }[]
  /** In OpenAI's terms; translated for the other APIs. */
  finishReason?: 'stop' | 'length' | 'tool_calls' | 'content_filter'
  /** `inputTokens` includes those read from and written to the cache. Only Messages reports writes. */
  usage?: { inputTokens?: number; outputTokens?: number; cachedInputTokens?: number; cacheWriteTokens?: number }

  /** Default 200. Any other status gets an error body in the API's own shape. */
  status?: number
  /** Fields for that body's `error` object, or for the fault 'error'. */
  error?: Record<string, unknown>
  headers?: OutgoingHttpHeaders
  /** The whole body: a string or bytes as they are, anything else as JSON. */
  body?: string | Uint8Array | object
  /** A stream's raw bytes, written piece by piece. */
  raw?: Iterable<string | Uint8Array>
  /** Compresses a body that is not streamed. */
  gzip?: boolean
  /** A 307 to this address. */
  redirect?: string

  /** In place of `latency` or `refusalDelay`. */
  delay?: number
  chunkDelay?: number

  /**
   * - reset: the connection is reset before any reply.
   * - hang: no reply, ever.
   * - stall: the headers (in a stream, `after` chunks too), then nothing.
   * - cut: half the body (`after` chunks), then the connection drops.
   * - end: half the body (`after` chunks), then a clean end.
   * - error: a 200 that holds an error (`after` chunks, then an error event).
   */
  fault?: 'reset' | 'hang' | 'stall' | 'cut' | 'end' | 'error'
  /** Default 1. With 0, the fault comes before any content. */
  after?: number
  /** A stalled stream sends a keep-alive comment this often. */
  keepAlive?: number
}

export interface MockRequest {
  /** Counts from 1. */
  number: number
  method: string
  /** With its query string. */
  path: string
  /** Undefined for any other path. */
  api?: ApiName
  headers: IncomingHttpHeaders
  /** Parsed from JSON; undefined if there was none. */
  body: any
  /** The last message's text. */
  prompt: string
  /** The text of each tool result in the conversation, stored turns included; from Gemini, as JSON. */
  toolResults: string[]
  /** When it arrived, as performance.now() gives it. */
  at: number
  /** Set once a status is sent. */
  status?: number
  /** Whether the client closed the connection before the reply's end. */
  aborted: boolean
}

export interface MockStats {
  received: number
  /** Each request counts as one of these three, as soon as its reply is chosen. */
  served: number
  rateLimited: number
  failed: number
  aborted: number
  inFlight: number
  maxInFlight: number
  /** Opened so far. */
  connections: number
}

export interface MockProvider {
  /** Ends in /v1. */
  readonly baseURL: string
  readonly apiKey: string
  /** To spread into a client's options, or to list in `providers`. */
  readonly endpoint: { baseURL: string; apiKey: string; model: string }
  /** Oldest first. */
  readonly requests: MockRequest[]
  readonly stats: MockStats
  /** Queues replies for the next requests, one each. They come before `outage` and `limits`. */
  script(...replies: Reply[]): void
  /** Replaces the options that are named; `undefined` restores a default. Buckets keep their levels. */
  set(changes: Behaviour): void
  /** Resolves once `condition` holds, and rejects after `timeout` (5,000). */
  until(condition: (stats: MockStats) => unknown, timeout?: number): Promise<void>
  /** Stops listening and drops every connection. */
  close(): Promise<void>
}
