import assert from 'node:assert/strict'
import { appendFileSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { test } from 'node:test'
import { startMockProvider } from 'llm-breakwater/testing'
import { startExample } from './support/example.mjs'

const line = (id, prompt = `item ${id}`) => JSON.stringify({ id, prompt })

async function setUp(t, text, mockOptions) {
  const folder = mkdtempSync(join(tmpdir(), 'batch-'))
  t.after(() => rmSync(folder, { recursive: true }))
  const mock = mockOptions && (await startMockProvider(mockOptions))
  t.after(() => mock?.close())
  const [input, output] = [join(folder, 'in.jsonl'), join(folder, 'out.jsonl')]
  writeFileSync(input, text)
  writeFileSync(output, '')
  const lines = () => readFileSync(output, 'utf8').split('\n').slice(0, -1)
  return {
    input,
    output,
    mock,
    lines,
    start: () => startExample(t, 'batch', [input, output, ...(mock ? ['--live'] : [])], mock),
    results: () =>
      lines()
        .map((each) => JSON.parse(each))
        .sort((a, b) => a.id - b.id)
        .map(({ id, content, error }) => [id, content ?? error.code]),
  }
}

test('a BOM, CRLF, blank lines and a line separator in a prompt are fine', async (t) => {
  const job = await setUp(t, `\ufeff${line(1)}\r\n\r\n  \r\n${line(2, 'a\u2028b')}`)
  assert.equal((await job.start().ended).code, 0)
  assert.deepEqual(job.results(), [
    [1, 'echo: item 1'],
    [2, 'echo: a\u2028b'],
  ])
})

test('a bad line is reported with its number, and the others are answered', async (t) => {
  const lines = [line(1), '{"id":', 'null', '{"prompt":"a"}', line('1'), '{"id":6}', line(7, 'caf\xe9'), line(8)]
  const job = await setUp(t, Buffer.from(lines.join('\n'), 'latin1'))
  const { code, stderr } = await job.start().ended
  assert.equal(code, 1)
  assert.match(
    stderr,
    /:2: not JSON.*\n.*:3: not a JSON object.*\n.*:4: "id".*\n.*:5: .* line 1\n.*:6: needs.*\n.*:7: not UTF-8/,
  )
  assert.deepEqual(
    job.results().map(([id]) => id),
    [1, 8],
  )
})

test('killed and started again, it has each item once and repeats no finished call', async (t) => {
  const ids = Array.from({ length: 30 }, (_, index) => index)
  const reply = ({ number }) => (number > 10 ? { fault: 'hang' } : undefined)
  const job = await setUp(t, ids.map((id) => line(id)).join('\n'), { reply })
  const first = job.start()
  await job.mock.until(({ received }) => received === 30 && job.lines().length === 10, 30_000)
  first.child.kill('SIGKILL')
  await first.ended
  // Torn in the middle of a character.
  appendFileSync(job.output, Buffer.from('{"id":29,"content":"é').subarray(0, -1))

  job.mock.set({ reply: undefined })
  assert.equal((await job.start().ended).code, 0)
  assert.deepEqual(
    job.results(),
    ids.map((id) => [id, `echo: item ${id}`]),
  )
  assert.equal(job.mock.stats.received, 50)
})

test('a whole last result that lacks only its newline is kept', async (t) => {
  const job = await setUp(t, `${line(1)}\n${line(2)}\n`, {})
  writeFileSync(job.output, '{"id":1,"content":"earlier"}')
  await job.start().ended
  assert.deepEqual(job.results(), [
    [1, 'earlier'],
    [2, 'echo: item 2'],
  ])
})

test('a wrong key leaves items for the next run, and a rejected item is recorded', async (t) => {
  const reply = ({ prompt }) => (prompt === 'item 2' ? 400 : undefined)
  const job = await setUp(t, `${line(1)}\n${line(2)}\n`, { outage: 401, reply })
  assert.deepEqual([(await job.start().ended).code, job.results()], [2, []])
  job.mock.set({ outage: undefined })
  assert.deepEqual(
    [(await job.start().ended).code, job.results()],
    [
      1,
      [
        [1, 'echo: item 1'],
        [2, 'EBADREQUEST'],
      ],
    ],
  )
})

test('an output that holds anything else is left as it is', async (t) => {
  const job = await setUp(t, line(1), {})
  for (const text of [line(1), 'my notes', '{"id":1,"content":"a","mock":true}\n']) {
    writeFileSync(job.output, text)
    const { code, stderr } = await job.start().ended
    assert.deepEqual([code, readFileSync(job.output, 'utf8')], [2, text])
    assert.match(stderr, /name another output/)
  }
})
