import { collect } from './providers.mjs'

export const request = { messages: [{ role: 'user', content: 'Hi' }], stream: true }

/** One event of an OpenAI stream, for a mock's `raw`. */
export const event = (delta, finish_reason = null) =>
  `data: ${JSON.stringify({ choices: [{ index: 0, delta, finish_reason }] })}\n\n`

export const textOf = async (stream) => (await collect(stream, (chunk) => chunk.choices[0]?.delta.content ?? '')).join('')

/** The text that came before the stream threw, and what it threw. */
export async function untilError(stream) {
  let text = ''
  try {
    for await (const chunk of stream) text += chunk.choices[0]?.delta.content ?? ''
  } catch (error) {
    return { text, error }
  }
  throw new Error(`The stream just ended, after "${text}"`)
}

/** Waits until the connection is closed, and shows that its slot is free: the client must have maxConcurrent 1. */
export async function assertReleased(mock, client) {
  await mock.until((stats) => stats.aborted === 1 && stats.inFlight === 0)
  await client.chatCompletion({ ...request, stream: false }, { deadline: 5000 })
}
