// The output file is also the record of progress, so a crash cannot leave the two in disagreement.
import { appendFileSync, openSync, truncateSync } from 'node:fs'
import { parseLine, readLines } from './lines.mjs'

const RESULT_START = '{"id":'

/**
 * Reads what earlier runs finished, and removes a last line that a crash left unfinished.
 * @param {string} path
 * @param {boolean} mock Whether this run's answers come from the mock.
 */
export async function openOutput(path, mock) {
  const file = openSync(path, 'a')
  /** @type {Set<string>} */
  const finished = new Set()
  for await (const line of readLines(path)) {
    const { value, problem } = parseLine(line)
    if (value === undefined && !problem) continue
    const isResult = value?.id !== undefined && (value.content !== undefined || value.error !== undefined)
    const isTorn =
      !line.ended && problem && RESULT_START.startsWith(line.bytes.toString('utf8', 0, RESULT_START.length))
    if (!isResult && !isTorn)
      throw new Error(`${path}:${line.number}: not a result of this program; name another output`)
    if (isResult && Boolean(value.mock) !== mock) {
      throw new Error(`${path} holds ${mock ? 'real' : 'mock'} answers; name another output`)
    }
    if (isTorn) {
      truncateSync(path, line.offset)
      break
    }
    finished.add(String(value.id))
    if (!line.ended) {
      appendFileSync(file, '\n')
      break
    }
  }
  return {
    finished,
    /**
     * Unbuffered: an answer that is paid for should survive a kill.
     * @param {string | number} id
     * @param {object} result
     */
    write: (id, result) => appendFileSync(file, `${JSON.stringify({ id, ...result, ...(mock && { mock }) })}\n`),
  }
}
