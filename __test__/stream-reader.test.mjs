// What a stream does about its reader: one that is slow, leaves, or is a browser.
import assert from 'node:assert/strict'
import { execFile } from 'node:child_process'
import { getEventListeners, once } from 'node:events'
import { createServer, get } from 'node:http'
import { test } from 'node:test'
import { setTimeout as sleep } from 'node:timers/promises'
import { promisify } from 'node:util'
import { setFlagsFromString } from 'node:v8'
import { runInNewContext } from 'node:vm'
import OpenAI from 'openai'
import { collect, endless, withMock } from './support/providers.mjs'
import { assertReleased, request, textOf, untilError } from './support/streams.mjs'

setFlagsFromString('--expose-gc')
const gc = runInNewContext('gc')
const oneSlot = { limits: { maxConcurrent: 1 } }
const PIECE = 'x'.repeat(8192)

async function serve(t, handler) {
  const server = createServer(handler).listen(0, '127.0.0.1')
  await once(server, 'listening')
  t.after(() => (server.close(), server.closeAllConnections()))
  return `http://127.0.0.1:${server.address().port}`
}

/** Waits until the mock can write no more, and checks that this came soon. Most of it is in the sockets' buffers. */
async function assertHeldBack(sent) {
  for (let before; before !== sent(); await sleep(300)) {
    before = sent()
    assert.ok(before * PIECE.length < 64 * 2 ** 20, 'the provider is not held back')
  }
  return sent()
}

const eventsOf = (body) => body.split('\n\n').flatMap((event) => (event ? event.replace(/^data: /, '') : []))

test('each chunk is passed on before the next is sent', async (t) => {
  const { client, mock } = await withMock(t)
  mock.script({ fault: 'stall', chunks: ['a', 'b', 'c'], after: 2, chunkDelay: 20 })
  let text = ''
  for await (const chunk of await client.chatCompletion(request)) {
    if ((text += chunk.choices[0].delta.content ?? '') === 'ab') break
  }
  assert.equal(text, 'ab')
})

test('a slow reader holds the provider back, and is not taken for a stall', async (t) => {
  const { client, mock } = await withMock(t, { timeout: 500 })
  const { reply, sent } = endless(PIECE, 0)
  mock.script(reply)
  const stream = await client.chatCompletion(request)
  const held = await assertHeldBack(sent)
  await sleep(700)
  let read = 0
  for await (const _ of stream) if (++read > held + 100) break
  assert.deepEqual([read, client.getStatus().stats.failures], [held + 101, 0])
})

test('break closes the connection and frees the slot, and is no failure', async (t) => {
  const { client, mock } = await withMock(t, oneSlot)
  mock.script(endless().reply)
  const stream = await client.chatCompletion(request)
  for await (const _ of stream) break
  await assertReleased(mock, client)
  await assert.rejects(stream.finalCompletion(), { code: 'ESTREAM' })
  assert.equal(client.getStatus().providers[0].failures, 0)
})

for (const [when, reply] of Object.entries({
  'while chunks are unread': endless('a', 0).reply,
  'while the reader waits': { fault: 'stall', content: 'a b' },
})) {
  test(`an abort ${when} throws its reason and frees the slot`, async (t) => {
    const { client, mock } = await withMock(t, oneSlot)
    mock.script(reply)
    const [controller, reason] = [new AbortController(), new Error('Enough')]
    const stream = await client.chatCompletion(request, { signal: controller.signal })
    const reading = reply.fault && untilError(stream)
    await sleep(30)
    controller.abort(reason)
    assert.equal((await (reading ?? untilError(stream))).error, reason)
    assert.equal(getEventListeners(controller.signal, 'abort').length, 0)
    await assertReleased(mock, client)
  })
}

test('an abort before the first content rejects the call', async (t) => {
  const { client, mock } = await withMock(t, oneSlot)
  mock.script({ fault: 'stall', after: 0 })
  const controller = new AbortController()
  const call = client.chatCompletion(request, { signal: controller.signal })
  await mock.until((stats) => stats.received === 1)
  controller.abort()
  await assert.rejects(call, { name: 'AbortError' })
  await assertReleased(mock, client)
})

for (const [what, open] of Object.entries({
  'a stream': (client) => client.chatCompletion(request),
  'a half-read stream': async (client) => (await client.chatCompletion(request))[Symbol.asyncIterator]().next(),
  'a Response': async (client) => (await client.chatCompletion(request)).toResponse(),
  "an SDK's stream": (client) => new OpenAI(client.optionsFor('openai')).chat.completions.create(request),
})) {
  test(`${what} that is dropped is closed`, async (t) => {
    const { client, mock } = await withMock(t, oneSlot)
    mock.script(endless().reply)
    await open(client).then(() => {})
    await mock.until((stats) => (gc(), stats.aborted === 1))
    await assertReleased(mock, client)
  })
}

const WAYS_TO_END = {
  'is left': async (stream) => {
    for await (const _ of stream) break
  },
  'is aborted with a reason that refers to it': (stream, controller) => controller.abort({ stream }),
  'ends, with a signal that refers to it': async (stream, { signal }) => {
    signal.addEventListener('abort', () => stream)
    await stream.finalCompletion()
  },
}
for (const [what, end] of Object.entries(WAYS_TO_END)) {
  test(`a stream that ${what} is collected`, async (t) => {
    const { client, mock } = await withMock(t)
    mock.script(what.startsWith('ends') ? { chunks: ['a', 'b'], chunkDelay: 50 } : endless().reply)
    const use = async (controller) => {
      const stream = await client.chatCompletion(request, { signal: controller.signal })
      await end(stream, controller)
      return new WeakRef(stream)
    }
    const stream = await use(new AbortController())
    await mock.until(() => (gc(), stream.deref() === undefined))
  })
}

test('a stream that is being read is not collected', async (t) => {
  const { client, mock } = await withMock(t)
  mock.set({ reply: { chunks: [...'abcdef'], chunkDelay: 30 } })
  const collecting = setInterval(gc, 20)
  t.after(() => clearInterval(collecting))
  assert.equal(await textOf(await client.chatCompletion(request)), 'abcdef')
  assert.match(await (await client.chatCompletion(request)).toResponse().text(), /"f"[^]*\[DONE]/)
})

test('a reader keeps the process alive, and an unread stream does not', async (t) => {
  const { mock } = await withMock(t)
  mock.script({ chunks: ['a', 'b'], chunkDelay: 100 }, endless().reply)
  const script = `
    import { ProtectedClient } from 'llm-breakwater'
    const client = new ProtectedClient(${JSON.stringify(mock.endpoint)})
    const request = ${JSON.stringify(request)}
    console.log((await (await client.chatCompletion(request)).finalCompletion()).choices[0].message.content)
    globalThis.kept = await client.chatCompletion(request)`
  const options = { cwd: new URL('.', import.meta.url), timeout: 20_000 }
  const { stdout } = await promisify(execFile)(process.execPath, ['--input-type=module', '-e', script], options)
  assert.equal(stdout, 'ab\n')
})

test('shutdown lets a stream finish, and ends one that outlasts its timeout', async (t) => {
  const { client, mock } = await withMock(t)
  mock.script({ chunks: ['a', 'b'], chunkDelay: 20 }, endless().reply)
  const [short, long] = [await client.chatCompletion(request), await client.chatCompletion(request)]
  const [text, { error }] = await Promise.all([textOf(short), untilError(long), client.shutdown({ timeout: 700 })])
  assert.deepEqual([text, error.code], ['ab', 'ESHUTDOWN'])
})

test('calls of next() that overlap get the chunks in order', async (t) => {
  const { client, mock } = await withMock(t)
  mock.script({ chunks: [...'abcd'], chunkDelay: 5 })
  const iterator = (await client.chatCompletion(request))[Symbol.asyncIterator]()
  const results = await Promise.all(Array.from({ length: 10 }, () => iterator.next()))
  assert.equal(await textOf(results.flatMap(({ value }) => value ?? [])), 'abcd')
  assert.ok(results.at(-1).done)
})

test('finalCompletion, asked for during a loop, takes no chunk from it', async (t) => {
  const { client, mock } = await withMock(t)
  mock.script({ chunks: [...'abcdef'], chunkDelay: 5 })
  const stream = await client.chatCompletion(request)
  const [{ choices }, text] = await Promise.all([stream.finalCompletion(), textOf(stream)])
  assert.deepEqual([text, choices[0].message.content], ['abcdef', 'abcdef'])
})

test('finalCompletion reads a stream longer than the reader may lag', async (t) => {
  const { client, mock } = await withMock(t)
  mock.script({ chunks: Array(200).fill(PIECE) })
  const stream = await client.chatCompletion(request)
  await stream[Symbol.asyncIterator]().next()
  assert.equal((await stream.finalCompletion()).choices[0].message.content.length, 200 * PIECE.length)
})

test('finalCompletion, awaited inside a loop, leaves the loop every chunk', async (t) => {
  const { client, mock } = await withMock(t)
  const chunks = Array.from({ length: 200 }, (_, index) => index + PIECE)
  mock.script({ chunks })
  const stream = await client.chatCompletion(request)
  let [text, whole] = ['']
  for await (const chunk of stream) {
    whole ??= await stream.finalCompletion()
    text += chunk.choices[0].delta.content ?? ''
  }
  assert.ok(text === chunks.join('') && text === whole.choices[0].message.content)
})

test('finalCompletion gives up on a stream that never ends, and a loop can still read it', async (t) => {
  const { client, mock } = await withMock(t, oneSlot)
  mock.script(endless(PIECE.repeat(128), 0).reply)
  const stream = await client.chatCompletion(request)
  await assert.rejects(stream.finalCompletion(), { code: 'ESTREAM', message: /128 MiB/ })
  let read = 0
  for await (const _ of stream) if (++read === 140) break
  assert.equal(read, 140)
  await assertReleased(mock, client)
})

for (const [method, respond] of Object.entries({
  pipeTo: async (t, stream) => fetch(await serve(t, (_req, res) => stream.pipeTo(res))),
  toResponse: async (_t, stream) => stream.toResponse(),
})) {
  test(`${method} sends events that end in [DONE], and finalCompletion still has the answer`, async (t) => {
    const { client, mock } = await withMock(t)
    const chunks = ['a,\n', '\n\ndata: 😀', '\r']
    mock.script({ chunks })
    const stream = await client.chatCompletion(request)
    const response = await respond(t, stream)
    assert.match(response.headers.get('content-type'), /^text\/event-stream/)
    const events = eventsOf(await response.text())
    assert.equal(events.pop(), '[DONE]')
    assert.equal(await textOf(events.map((json) => JSON.parse(json))), chunks.join(''))
    assert.equal((await stream.finalCompletion()).choices[0].message.content, chunks.join(''))
  })

  test(`${method} ends a failed stream with an error event that keeps the provider's words out`, async (t) => {
    const { client, mock } = await withMock(t)
    mock.script({ fault: 'error', content: 'a b', error: { message: 'Rack 7 is on fire' } })
    const events = eventsOf(await (await respond(t, await client.chatCompletion(request))).text())
    assert.deepEqual(JSON.parse(events.at(-1)), { error: { message: 'The model could not answer.', code: 'ESTREAM' } })
  })

  test(`${method}: a slow browser holds the provider back, and one that leaves stops it`, async (t) => {
    const { client, mock } = await withMock(t, oneSlot)
    const { reply, sent } = endless(PIECE, 0)
    mock.script(reply)
    const response = await respond(t, await client.chatCompletion(request))
    await assertHeldBack(sent)
    await response.body.cancel()
    await assertReleased(mock, client)
  })
}

for (const hasLeftEarly of [false, true]) {
  test(`pipeTo resolves when the browser leaves ${hasLeftEarly ? 'before it' : 'in a pause'}`, async (t) => {
    const { client, mock } = await withMock(t, oneSlot)
    mock.script({ fault: 'stall', content: 'a b' })
    const stream = await client.chatCompletion(request)
    let arrive
    const arrived = new Promise((resolve) => (arrive = resolve))
    const browser = get(await serve(t, (_req, res) => arrive(res))).on('error', () => {})
    const res = await arrived
    if (hasLeftEarly) await (browser.destroy(), once(res, 'close'))
    else browser.on('response', () => browser.destroy())
    await stream.pipeTo(res)
    await assertReleased(mock, client)
  })
}

test("a lagging SDK gets short pieces of whole events, whatever an event's length", async (t) => {
  const { client, mock } = await withMock(t)
  const chunks = [...Array(300).fill('é'), PIECE, '😀']
  mock.script({ chunks })
  const { fetch, baseURL } = client.optionsFor('openai')
  const { body } = await fetch(`${baseURL}/chat/completions`, { method: 'POST', body: JSON.stringify(request) })
  const pieces = await collect(body, (bytes) => Buffer.from(bytes).toString())
  assert.ok(pieces.every((piece) => piece.endsWith('\n\n') && eventsOf(piece).length < 80))
  const events = pieces.flatMap(eventsOf).slice(0, -1)
  assert.equal(await textOf(events.map((json) => JSON.parse(json))), chunks.join(''))
})

test('many streams at once each get their own chunks', async (t) => {
  const { client, mock } = await withMock(t)
  mock.set({ reply: ({ prompt }) => ({ chunks: [prompt, '-', prompt], chunkDelay: 2 }) })
  const ids = Array.from({ length: 100 }, (_, id) => String(id))
  const streams = ids.map((content) => client.chatCompletion({ messages: [{ role: 'user', content }], stream: true }))
  assert.deepEqual(
    await Promise.all(await collect(streams, textOf)),
    ids.map((id) => `${id}-${id}`),
  )
})
