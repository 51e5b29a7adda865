'use strict'
// Turns the calls published on diagnostics_channel into spans, by OpenTelemetry's GenAI conventions.
const { subscribe, unsubscribe } = require('node:diagnostics_channel')
const { context, SpanKind, SpanStatusCode, trace } = require('@opentelemetry/api')
const { name: NAME, version: VERSION } = require('../../package.json')

/**
 * @import { Attributes, Span, Tracer, TracerProvider } from '@opentelemetry/api'
 * @import { ApiError, TracedAttempt, TracedCall } from '../../index.js'
 * @typedef {{ call: TracedCall, attempt: TracedAttempt }} AttemptMessage
 */

/** Where the conventions' name differs from ours. @type {Record<string, string>} */
const PROVIDER_NAMES = {
  azure: 'azure.ai.openai',
  bedrock: 'aws.bedrock',
  gemini: 'gcp.gemini',
  mistral: 'mistral_ai',
  vertex: 'gcp.vertex_ai',
}

/** @param {TracedCall} call @param {string} [model] */
const spanName = ({ operation }, model) => (model ? `${operation} ${model}` : operation)

/** @param {TracedCall} call @returns {Attributes} */
function requestAttributes({ operation, model, stream, settings, tag }) {
  return {
    'gen_ai.operation.name': operation,
    'gen_ai.request.model': model,
    'gen_ai.request.stream': stream || undefined,
    'gen_ai.request.max_tokens': settings.max_completion_tokens ?? settings.max_tokens ?? settings.max_output_tokens,
    'gen_ai.request.temperature': settings.temperature,
    'gen_ai.request.top_p': settings.top_p,
    'gen_ai.request.top_k': settings.top_k,
    'gen_ai.request.frequency_penalty': settings.frequency_penalty,
    'gen_ai.request.presence_penalty': settings.presence_penalty,
    'gen_ai.request.seed': settings.seed,
    'gen_ai.request.choice.count': settings.n,
    'gen_ai.embeddings.dimension.count': settings.dimensions,
    'llm_breakwater.tag': tag,
  }
}

/** @param {TracedAttempt} attempt @returns {Attributes} */
function serverAttributes({ provider, host, port }) {
  return { 'llm_breakwater.provider': provider, 'server.address': host, 'server.port': port }
}

/**
 * Tokens are on the call's span alone, so that a backend adds them up once.
 * @param {TracedCall} call @returns {Attributes}
 */
function outcomeAttributes({ attempts, meta, error, firstChunk, aborted }) {
  /** @param {'inputTokens' | 'cachedInputTokens' | 'cacheWriteTokens' | 'outputTokens'} field */
  const total = (field) =>
    attempts.some((it) => field in it) ? attempts.reduce((sum, it) => sum + (it[field] ?? 0), 0) : undefined
  return {
    'gen_ai.usage.input_tokens': total('inputTokens'),
    'gen_ai.usage.cache_read.input_tokens': total('cachedInputTokens'),
    'gen_ai.usage.cache_creation.input_tokens': total('cacheWriteTokens'),
    'gen_ai.usage.output_tokens': total('outputTokens'),
    'gen_ai.response.time_to_first_chunk': firstChunk && firstChunk / 1000,
    'llm_breakwater.attempts': attempts.length,
    'llm_breakwater.source': meta?.source,
    'llm_breakwater.queue.wait': meta && meta.queued / 1000,
    'llm_breakwater.waited_for': error?.waitedFor ?? meta?.waitedFor,
    'llm_breakwater.cost': meta?.cost,
    'llm_breakwater.aborted': aborted,
  }
}

/** The attempt that the call's span describes: the one that answered, or whose error it is. @param {TracedCall} call */
function decidingAttempt({ attempts, meta, error }) {
  const there = attempts.filter(({ provider }) => provider === (meta?.provider ?? error?.provider))
  return there.findLast(({ result }) => result === 'success') ?? there.at(-1) ?? attempts.at(-1)
}

/** @param {Span} span @param {ApiError | undefined} error @param {number} time */
function end(span, error, time) {
  if (error) {
    span.setAttributes({ 'error.type': error.code, 'http.response.status_code': error.statusCode })
    // Not its message: redaction can miss a provider's paraphrase of the prompt, and spans go to third parties.
    span.setStatus({ code: SpanStatusCode.ERROR, message: error.code })
  }
  span.end(time)
}

/** @param {Tracer} tracer @returns {Record<string, (message: any) => void>} */
function subscribersFor(tracer) {
  /** @type {WeakMap<TracedCall | TracedAttempt, Span>} */
  const spans = new WeakMap()
  return {
    /** @param {TracedCall} call */
    'llm-breakwater:call:start'(call) {
      const options = { kind: SpanKind.CLIENT, startTime: call.startTime, attributes: requestAttributes(call) }
      spans.set(call, tracer.startSpan(spanName(call, call.model), options))
    },

    /** @param {AttemptMessage} message */
    'llm-breakwater:attempt:start'({ call, attempt }) {
      const parent = spans.get(call)
      if (!parent) return
      const attributes = {
        ...serverAttributes(attempt),
        'llm_breakwater.attempt.number': attempt.number,
        'llm_breakwater.attempt.purpose': attempt.purpose,
        'llm_breakwater.attempt.model': attempt.model,
      }
      const options = { kind: SpanKind.CLIENT, startTime: call.startTime + attempt.started, attributes }
      const underCall = trace.setSpan(context.active(), parent)
      spans.set(attempt, tracer.startSpan(`attempt ${attempt.provider}`, options, underCall))
    },

    /** @param {AttemptMessage} message */
    'llm-breakwater:attempt:end'({ call, attempt }) {
      const span = spans.get(attempt)?.setAttributes({ 'llm_breakwater.attempt.result': attempt.result })
      if (span) end(span, attempt.error, call.startTime + (attempt.ended ?? 0))
    },

    /** @param {TracedCall} call */
    'llm-breakwater:call:end'(call) {
      const span = spans.get(call)?.setAttributes(outcomeAttributes(call))
      if (!span) return
      const attempt = decidingAttempt(call)
      if (attempt) {
        span.updateName(spanName(call, attempt.model)).setAttributes({
          ...serverAttributes(attempt),
          'gen_ai.provider.name': PROVIDER_NAMES[attempt.vendor] ?? attempt.vendor,
          'gen_ai.request.model': attempt.model,
          'gen_ai.response.id': attempt.responseId,
          'gen_ai.response.model': attempt.responseModel,
          'gen_ai.response.finish_reasons': attempt.finishReasons,
        })
      }
      end(span, call.error, call.startTime + (call.duration ?? 0))
    },
  }
}

/** @type {(() => void) | undefined} */
let stopLatest

/** @param {{ tracerProvider?: TracerProvider }} [options] */
function instrument({ tracerProvider = trace.getTracerProvider() } = {}) {
  // Set-up code that runs twice must not double every span.
  stopLatest?.()
  const subscribers = Object.entries(subscribersFor(tracerProvider.getTracer(NAME, VERSION)))
  for (const [name, subscriber] of subscribers) subscribe(name, subscriber)
  return (stopLatest = () => {
    for (const [name, subscriber] of subscribers) unsubscribe(name, subscriber)
  })
}

exports.instrument = instrument
