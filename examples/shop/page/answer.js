// Posts a question and reads the answer as it is written. However that ends, the customer gets a plain note.

/** @type {Record<string, string>} */
const BY_SOURCE = { cache: 'An earlier answer, from the cache.', fallback: 'No provider could answer.' }
/** @type {Record<string, string>} */
const BY_FINISH = {
  length: 'The answer reached its length limit, and is not complete.',
  content_filter: 'A content filter stopped the answer.',
}
const CUT = 'The answer broke off, and is not complete.'
const UNAVAILABLE = 'The shop is not available. Please try again shortly.'

/**
 * EventSource cannot POST, and would ask again after a cut, so the events are read by hand.
 * @param {Response} response
 */
async function* dataOf({ body }) {
  const reader = /** @type {ReadableStream} */ (body).pipeThrough(new TextDecoderStream()).getReader()
  let rest = ''
  for (let read; !(read = await reader.read()).done; ) {
    const lines = (rest + read.value).split('\n')
    rest = lines.pop() ?? ''
    // A proxy may add comments to keep the connection open.
    for (const line of lines) if (line.startsWith('data:')) yield line.slice('data:'.length).trim()
  }
}

/** A proxy answers with a page of its own, not with the shop's JSON. @param {Response} response */
async function refusalOf(response) {
  if (response.status === 413) return 'Your message is too long. Please shorten it.'
  const message = (await response.json().catch(() => undefined))?.error?.message
  return typeof message === 'string' ? message : UNAVAILABLE
}

/**
 * @param {string} message @param {(text: string) => void} onText @param {AbortSignal} signal
 * @returns {Promise<string | undefined>} A note to put under the answer, unless it is whole and the model's own.
 */
export async function ask(message, onText, signal) {
  const headers = { 'content-type': 'application/json' }
  let hasText = false
  let finish = ''
  try {
    const response = await fetch('chat/stream', { method: 'POST', headers, body: JSON.stringify({ message }), signal })
    if (!response.ok) return await refusalOf(response)
    for await (const data of dataOf(response)) {
      if (data === '[DONE]') {
        const source = response.headers.get('x-answer-source') ?? ''
        return BY_FINISH[finish] ?? (hasText ? BY_SOURCE[source] : 'The assistant gave no answer. Please try other words.')
      }
      const { choices, error } = JSON.parse(data)
      if (error) return hasText ? CUT : error.message
      const { delta, finish_reason } = choices[0] ?? {}
      // A model that declines says so in `refusal`.
      const text = delta?.content || delta?.refusal || ''
      finish = finish_reason ?? finish
      hasText ||= text.trim() !== ''
      if (hasText) onText(text)
    }
    return hasText ? CUT : UNAVAILABLE
  } catch {
    if (signal.aborted) return 'Stopped.'
    return hasText ? CUT : 'The shop cannot be reached.'
  }
}
