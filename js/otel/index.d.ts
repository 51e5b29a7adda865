import type { TracerProvider } from '@opentelemetry/api'

/**
 * Gives every call on this thread a span under its caller's, with a child for each attempt. No span holds a prompt or
 * an answer. Returns a function that stops it. A second call replaces the first.
 */
export function instrument(options?: { /** Default: the global one. */ tracerProvider?: TracerProvider }): () => void
