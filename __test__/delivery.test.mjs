// Messages for many calls cross from the engine together. A fault in one must reach no other.
import assert from 'node:assert/strict'
import { test } from 'node:test'
import { theBridge } from '../js/bridge/index.js'
import { failureOf, say, single, times, until, warnings } from './support/setup.mjs'

/** Keeps all messages back until `release()`, so that they cross together, as `edit` leaves them. */
function holdMessages(t, edit = (text) => text) {
  const { native } = theBridge()
  const take = native.take.bind(native)
  let isHeld = true
  native.take = () => {
    const text = isHeld ? null : take()
    return text && edit(text)
  }
  t.after(() => delete native.take)
  return () => {
    isHeld = false
    theBridge().drain()
  }
}

async function streamedText(client, text) {
  let streamed = ''
  for await (const chunk of await client.chatCompletion({ messages: say(text), stream: true })) {
    streamed += chunk.choices[0]?.delta.content ?? ''
  }
  return streamed
}

test('a throw while a message is delivered fails its call, and every other stream gets its own text', async (t) => {
  const [faulty, sound] = [await single(t), await single(t)]
  const cause = new Error('broken emitter')
  faulty.client.listenerCount = () => {
    throw cause
  }
  const release = holdMessages(t)

  const plain = failureOf(faulty.client.chatCompletion(say('plain')))
  const streamed = failureOf(streamedText(faulty.client, 'streamed'))
  await until(() => faulty.client.getStatus().stats.successes === 2)
  const others = times(5, (index) => streamedText(sound.client, `stream ${index}`))
  await until(() => sound.client.getStatus().stats.successes === 5)
  release()

  assert.deepEqual(await Promise.all(others), times(5, (index) => `echo: stream ${index}`))
  for (const error of [await plain, await streamed]) assert.deepEqual([error.code, error.cause], ['EUPSTREAM', cause])
  await faulty.client.shutdown()
})

test('a message that cannot be parsed fails its call, and leaves its attachment to no other', async (t) => {
  const { client } = await single(t)
  const release = holdMessages(t, (text) => text.replace('"kind":"chunks"', 'damaged'))

  const first = failureOf(streamedText(client, 'first'))
  await until(() => client.getStatus().stats.successes === 1)
  const second = streamedText(client, 'second')
  await until(() => client.getStatus().stats.successes === 2)
  release()

  assert.equal((await first).cause.name, 'SyntaxError')
  assert.equal(await second, 'echo: second')
})

test('a throw while an event of no call is delivered is a warning', async (t) => {
  const { client } = await single(t)
  const seen = warnings(t)
  const broken = t.mock.method(client, 'listenerCount', () => assert.fail('broken emitter'))
  client.openCircuit()
  broken.mock.restore()
  client.closeCircuit()

  assert.match(seen[0].message, /Delivering an event threw: broken emitter/)
  assert.equal(await client.chatCompletion(say('hi')), 'echo: hi')
})
