// The addon as src/node/ exports it, and the messages that src/node/message.rs writes.
import type { ApiError, Meta, WaitReason } from '../../index.js'

export interface Failure {
  code: ApiError['code']
  message: string
  status: number | null
  provider: string | null
  attempts: number
  retryAfter: number | null
  requestId: string | null
  waitedFor?: WaitReason | null
  error: unknown
  errors: Failure[]
  exhausted: boolean
  stopsBatch: boolean
  /** What an `apiKey` function of that client threw. */
  cause?: { client: number; id: number } | null
}

/** `attachment` is the id to give `takeAttachment`, before the next `take`. */
type Of<Kind, Fields = {}> = { id: number; kind: Kind; attachment?: number } & Fields

/** An SDK's answer is attached as text, and has `isStream` in place of `result`. */
export type Answer = Of<'answer', { meta: Meta; result?: any; isStream?: boolean }>
/** `result` is the cached answer. */
export type Failed = Of<'failed', { meta: Meta; failure: Failure; result?: any }>
export type Event = Of<'event', { client: number; event: { name: string; detail: any } }>
export type Key = Of<'key', { client: number; entry: number; asking: number }>
export type Score = Of<'score', { result: any }>
export type Head = { status: number; headers: [string, string][] }
export type StreamOpened = Of<'streamOpened', { meta: Meta; head: Head | null }>
export type Chunks = Of<'chunks', { bytes: number; outputTokens: number; cost?: number }>
export type StreamEnded = Of<'streamEnded', { meta: Meta }>
export type Spend = Of<'spend', { spend: Required<import('../../index.js').Budget> }>
export type Go = Of<'go'>
export type Message = Answer | Failed | Event | Key | Score | StreamOpened | Chunks | StreamEnded | Spend | Go

export class Bridge {
  constructor(wake: () => void)
  placeholder(): string
  setTraced(isTraced: boolean): void
  cancel(id: number): void
  reply(id: number, number: number): void
  giveKey(asking: number, key: string): void
  giveNoKey(asking: number, returned?: string): void
  take(): string | null
  takeAttachment(id: number): string | Float64Array | Uint8Array | null
}

export class Client {
  constructor(bridge: Bridge, id: number, options: string, variable: (name: string) => string | undefined, roots: () => string)
  start(numbers: Uint32Array, count: number, parts: string[]): void
  forward(id: number, method: string, url: string, headers: string, body: string | Uint8Array, options?: string): void
  checkHealth(id: number): void
  spend(id: number, of: string): void
  batch(options: string): Batch
  monitor(): Monitor
  countLateCall(): void
  keepHistory(): void
  snapshot(): string
  status(): string
  bestProvider(): string
  setCircuit(provider: string | undefined, open: boolean): void
  resetLimits(provider: string | undefined): void
  shutDown(): void
}

export class Batch {
  window(): number
  start(numbers: Uint32Array, count: number, parts: string[]): void
  halt(): void
}

export class Monitor {
  recordRequest(milliseconds: number, success: boolean, status?: number): void
  recordCircuitOpen(): void
  percentile(percentile: number): number
  report(): string
  shouldAlert(): boolean
}

export class TaskQueue {
  constructor(bridge: Bridge, options: string)
  size(): number
  enqueue(id: number, priority?: number): number | boolean
  cancel(arrival: number, priority?: number): boolean
  started(): void
  finished(): number | null
}

export class RetryHandler {
  constructor(options: string)
  begin(id: number): boolean
  succeeded(id: number): void
  ended(id: number): void
  failed(id: number, attempts: number, status?: number): number | 'notRetried' | 'exhausted'
  state(): 'closed' | 'halfOpen' | 'open'
  tick(): number | null
}

export function toPrometheus(monitors: Monitor[], options: string[]): string
export function chunksOf(completion: string): string
/** In the format that an SDK's `url` shows. `error` is JSON with `status`, `code`, `message` and the provider's `error`. */
export function sdkErrorBody(url: string, error: string): string
/** The same, as the last event of a stream. */
export function sdkErrorEvent(url: string, error: string): string
/** `request`, with its turns as chat messages. */
export function sdkFallbackRequest(url: string, request: string): string
/** The reply to `request`. `answer` is a chat completion from a fallback, or is in the SDK's format already. */
export function sdkStandIn(url: string, request: string, answer: string): { text: string; isStream: boolean }
