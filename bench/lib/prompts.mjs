// Prompts with the quotes, line breaks and code that make real ones costly to escape.

/** @import { ChatCompletion, ChatRequest } from '../../js/chat.js' */

/** @typedef {{ text: string, echo: string }} Prompt */

export const ENGLISH = [
  'The parcel left our warehouse on Tuesday, and the carrier has not scanned it since. ',
  'The customer wrote: "I ordered the blue one in size 42, but the box says grey."\n',
  'Refunds go back to the original payment method within five working days of the return arriving.\n\n',
  'Summarise the complaint in two sentences, and say whether it needs a person to look at it. ',
  '- Order 58213: two chairs, one table, delivery booked for the morning of the 14th\n',
  'If an item is out of stock, offer the nearest match, and do not promise a date that we cannot keep. ',
  '{"sku": "LMP-204", "quantity": 3, "gift": false}\n',
]

export const MULTILINGUAL = [
  ...ENGLISH,
  'Die Größe passt leider nicht – könnte ich die Schuhe gegen ein anderes Paar tauschen? ',
  '我的订单已经发货三天了，但是物流信息一直没有更新。\n',
  'That’s the best lamp I’ve ever owned 💡 ',
]

/**
 * @param {number | string} id Makes the prompt, and so its answer, unlike any other.
 * @param {number} bytes
 * @param {string[]} [sentences]
 * @returns {Prompt}
 */
export function makePrompt(id, bytes, sentences = ENGLISH) {
  const buffer = Buffer.alloc(bytes, ' ')
  const filler = sentences.join('')
  for (let at = buffer.write(`${id}. `), last = 0; at > last; at += buffer.write(filler, at)) last = at
  // Decoded from bytes, as from a file or a socket: a string built by joining would be flattened by its first reader.
  const text = buffer.toString()
  return { text, echo: Buffer.from(`echo: ${text.slice(0, 200)}`).toString() }
}

/** @type {(prompt: Prompt) => ChatRequest} */
export const requestFor = ({ text }) => ({ messages: [{ role: 'user', content: text }] })

/** @param {ChatRequest} request */
export const promptOf = ({ messages }) => String(messages[0].content)

/** As much of a completion as the cases read. @type {(content: string) => any} */
export const completionOf = (content) => ({ choices: [{ message: { content } }] })

/**
 * @param {ChatCompletion} completion
 * @param {Prompt} prompt
 */
export function verify(completion, prompt) {
  const { content } = completion.choices[0].message
  if (content !== prompt.echo) throw new Error(`Expected "${prompt.echo}", got "${content}"`)
}
