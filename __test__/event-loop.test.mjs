import assert from 'node:assert/strict'
import { test } from 'node:test'
import { inChild } from './support/child.mjs'
import { startMock } from './support/setup.mjs'

test('answers that come faster than their callers deal with them leave the event loop turning', async (t) => {
  const mock = await startMock(t)
  const main = async (endpoint) => {
    const client = new ProtectedClient(endpoint)
    let [inThisTurn, most] = [0, 0]
    const turn = () => ((inThisTurn = 0), setImmediate(turn).unref())
    turn()
    async function caller(_, index) {
      await sleep(15 * index)
      for (let count = 0; count < 10; count++) {
        await client.chatCompletion(messages)
        most = Math.max(most, ++inThisTurn)
        // Meanwhile, the others' answers arrive.
        Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 10)
      }
    }
    await Promise.all(Array.from({ length: 3 }, caller))
    return most
  }
  const most = await inChild(main, mock.endpoint)
  assert.ok(most <= 3, `${most} answers to 3 callers in one turn`)
})
