// The task of every agent here: two parallel tool calls, then a third, then an answer made of all three results.
import { z } from 'zod'

export const SYSTEM = 'You are a forecaster.'
export const QUESTION = 'How warm is it?'
const DEGREES = { Oslo: 3, Rome: 19, Zürich: 11 }
export const ANSWER = 'It is 3, 19 and 11 degrees 🌦'

export const weather = {
  name: 'weather',
  description: "A city's temperature",
  schema: z.object({ city: z.string() }),
  parameters: { type: 'object', properties: { city: { type: 'string' } }, required: ['city'], additionalProperties: false },
  run: ({ city }) => `${DEGREES[city]} degrees`,
}

const ask = (city) => ({ name: weather.name, arguments: { city } })

/** 1, 2 or 3. */
export const stepOf = ({ toolResults }) => Math.max(1, toolResults.length)

/** The model, as a mock's reply. It knows only what the request tells it. */
export function forecaster(request) {
  if (stepOf(request) === 1) return { content: 'Let me look.', toolCalls: [ask('Oslo'), ask('Rome')] }
  if (stepOf(request) === 2) return { toolCalls: [ask('Zürich')] }
  const [first, second, third] = request.toolResults.map((result) => /\d+/.exec(result)?.[0])
  return `It is ${first}, ${second} and ${third} degrees 🌦`
}
