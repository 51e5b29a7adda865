// The input file: {"id", "prompt"} or {"id", "messages"} on each line, with any other fields of a chat request.
import { parseLine, readLines } from './lines.mjs'

/** @typedef {{ id: string | number, request: import('llm-breakwater/chat').ChatRequest }} Item */

/**
 * @param {any} value
 * @param {Map<string, number>} lineOf The ids so far.
 * @returns {string | undefined}
 */
function problemWith(value, lineOf) {
  if (typeof value !== 'object' || value === null || Array.isArray(value))
    return 'not a JSON object; put one on each line'
  const { id, prompt, messages } = value
  if (typeof id !== 'string' && !Number.isSafeInteger(id)) return '"id" must be a string, or an integer below 2^53'
  if (lineOf.has(String(id))) return `the id ${JSON.stringify(id)} is also on line ${lineOf.get(String(id))}`
  const valid = messages === undefined ? typeof prompt === 'string' : Array.isArray(messages) && prompt === undefined
  if (!valid) return 'needs either "prompt" (a string) or "messages" (an array)'
}

/**
 * @param {string} path
 * @param {(line: number, problem: string) => void} [onBadLine]
 * @returns {AsyncGenerator<Item>}
 */
export async function* readItems(path, onBadLine) {
  const lineOf = new Map()
  for await (const line of readLines(path)) {
    const { value, problem = value === undefined ? undefined : problemWith(value, lineOf) } = parseLine(line)
    if (problem) onBadLine?.(line.number, problem)
    if (problem || value === undefined) continue
    const { id, prompt, messages = [{ role: 'user', content: prompt }], ...fields } = value
    lineOf.set(String(id), line.number)
    yield { id, request: { ...fields, messages } }
  }
}
