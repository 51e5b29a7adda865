// Reads JSONL a line at a time. Not readline: resuming needs byte offsets, and only LF may end a line of JSON.
import { createReadStream } from 'node:fs'

/** @typedef {{ number: number, offset: number, bytes: Buffer, ended: boolean }} Line */

const LF = 0x0a
const utf8 = new TextDecoder('utf-8', { fatal: true })

/**
 * @param {string} path
 * @returns {AsyncGenerator<Line>}
 */
export async function* readLines(path) {
  let number = 0
  let offset = 0
  /** @type {Buffer[]} */
  let parts = []
  for await (const chunk of createReadStream(path)) {
    let from = 0
    for (let end; (end = chunk.indexOf(LF, from)) >= 0; from = end + 1) {
      const bytes = Buffer.concat([...parts, chunk.subarray(from, end)])
      yield { number: ++number, offset, bytes, ended: true }
      offset += bytes.length + 1
      parts = []
    }
    if (from < chunk.length) parts.push(chunk.subarray(from))
  }
  if (parts.length) yield { number: ++number, offset, bytes: Buffer.concat(parts), ended: false }
}

/**
 * @param {Line} line
 * @returns {{ value?: any, problem?: string }} Neither, for a blank line.
 */
export function parseLine({ bytes }) {
  try {
    const text = utf8.decode(bytes).trim()
    return text ? { value: JSON.parse(text) } : {}
  } catch (error) {
    return {
      problem: error instanceof SyntaxError ? `not JSON (${error.message})` : 'not UTF-8; save the file as UTF-8',
    }
  }
}
