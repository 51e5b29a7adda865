// The addon as src/node/ exports it, and the messages that src/engine/message.rs writes.
import type { ApiError, Meta } from '../../index.js'

export interface Failure {
  code: ApiError['code']
  message: string
  status: number | null
  provider: string | null
  attempts: number
  retryAfter: number | null
  requestId: string | null
  error: unknown
  errors: Failure[]
  exhausted: boolean
  stopsBatch: boolean
}

export type Answer = [kind: 0, id: number, meta: Meta, hasAttachment: boolean, result: any]
export type Failed = [kind: 1, id: number, meta: Meta, failure: Failure, cached?: any]
export type Event = [kind: 2, id: number, client: number, event: { name: string; detail: any }]
export type Score = [kind: 3, id: number, completion: any]
export type Head = { status: number; headers: [string, string][] }
export type StreamOpened = [kind: 4, id: number, meta: Meta, head: Head | null]
export type Chunks = [kind: 5, id: number, bytes: number]
export type StreamEnded = [kind: 6, id: number, meta: Meta, hasCompletion: boolean]
export type Go = [kind: 7, id: number]
export type Message = Answer | Failed | Event | Score | StreamOpened | Chunks | StreamEnded | Go

export class Port {
  constructor(wake: () => void)
  marker(): string
  setTraced(isTraced: boolean): void
  cancel(id: number): void
  reply(id: number, number: number): void
  take(): string | null
  takeAttachment(): string | Float64Array | Uint8Array | null
}

export class Client {
  constructor(port: Port, id: number, options: string, variable: (name: string) => string | undefined, roots: () => string)
  start(numbers: Uint32Array, count: number, parts: string[]): void
  forward(id: number, method: string, url: string, headers: string, body: string | Uint8Array): void
  checkHealth(id: number): void
  batch(options: string): Batch
  monitor(): Monitor
  keepHistory(): void
  snapshot(): string
  status(): string
  bestProvider(): string
  setCircuit(provider: string | undefined, open: boolean): void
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
  constructor(port: Port, options: string)
  size(): number
  enqueuer(): (id: number, priority: number | undefined) => number
  cancel(arrival: number, priority?: number): boolean
  started(): void
  finisher(): () => number
}

export class RetryHandler {
  constructor(options: string)
  begin(id: number): boolean
  replay(journal: Int32Array, length: number): void
  ended(id: number): void
  failed(id: number, attempts: number, status?: number): number
  state(): number
  tick(): number | null
}

export function toPrometheus(monitors: Monitor[], options: string[]): string
export function chunksOf(completion: string): string
