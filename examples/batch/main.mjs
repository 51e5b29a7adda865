// Answers each line of a JSONL file. Killed and started again, it goes on where it stopped.
import { statSync } from 'node:fs'
import { parseArgs } from 'node:util'
import { ProtectedClient } from 'llm-breakwater'
import { startMockProvider } from 'llm-breakwater/testing'
import { readItems } from './input.mjs'
import { openOutput } from './output.mjs'
import { progressBar } from './progress.mjs'

const USAGE = 'Usage: node examples/batch/main.mjs INPUT.jsonl OUTPUT.jsonl [--live]'
// An item that fails in these ways would fail again. Any other is left out of the output, for the next run.
const ITEM_AT_FAULT = ['EINVALID', 'EBADREQUEST', 'ECONTEXT', 'EFILTERED']

/**
 * @param {ProtectedClient} client
 * @param {string} input
 * @param {Awaited<ReturnType<typeof openOutput>>} output
 * @returns {Promise<boolean>} Whether everything that this run took on was answered.
 */
async function run(client, input, output) {
  const counts = { answered: 0, failed: 0, 'left for the next run': 0, 'done earlier': 0, 'bad lines': 0 }
  /** @type {(line: number, problem: string) => void} */
  function reportBadLine(line, problem) {
    counts['bad lines']++
    console.error(`${input}:${line}: ${problem}`)
  }
  // A first pass, so that bad lines show before any money is spent, and the bar has a total.
  for await (const { id } of readItems(input, reportBadLine)) {
    counts[output.finished.has(String(id)) ? 'done earlier' : 'left for the next run']++
  }
  const total = counts['left for the next run']
  const showProgress = progressBar(total)

  async function* unfinished() {
    for await (const item of readItems(input)) if (!output.finished.has(String(item.id))) yield item
  }
  let done = 0
  try {
    for await (const result of client.batch(unfinished(), { request: (item) => item.request })) {
      showProgress(++done)
      if (!result.error) {
        const { choices, usage } = result.response
        output.write(result.item.id, { content: choices[0].message.content ?? null, usage })
      } else if (ITEM_AT_FAULT.includes(result.error.code)) {
        output.write(result.item.id, { error: { code: result.error.code, message: result.error.message } })
      } else continue
      counts[result.error ? 'failed' : 'answered']++
      counts['left for the next run']--
    }
  } finally {
    console.log(
      Object.entries(counts)
        .map(([what, count]) => `${what}: ${count}`)
        .join(', '),
    )
  }
  return counts.answered === total && !counts['bad lines']
}

async function main() {
  const { values, positionals } = parseArgs({ allowPositionals: true, options: { live: { type: 'boolean' } } })
  if (positionals.length !== 2) throw new Error(USAGE)
  const [input, outputPath] = positionals
  if (!statSync(input).isFile()) throw new Error(`${input} must be a file, as it is read twice`)
  const { OPENAI_API_KEY, OPENAI_MODEL } = process.env
  if (values.live && !(OPENAI_API_KEY && OPENAI_MODEL)) throw new Error('--live needs OPENAI_API_KEY and OPENAI_MODEL')

  const output = await openOutput(outputPath, !values.live)
  const mock = values.live ? undefined : await startMockProvider({ latency: 50, limits: { rpm: 6000, burst: 100 } })
  try {
    const client = new ProtectedClient({ preset: 'batch', ...(mock?.endpoint ?? { model: OPENAI_MODEL?.trim() }) })
    process.exitCode = (await run(client, input, output)) ? 0 : 1
  } finally {
    await mock?.close()
  }
}

await main().catch((error) => {
  console.error(error.message)
  process.exit(2)
})
