import assert from 'node:assert/strict'
import { test } from 'node:test'
import { IdTable } from '../js/bridge/id-table.js'

test('the id table agrees with a Map as it grows and empties', () => {
  const [table, model, gone] = [new IdTable(), new Map(), []]
  let seed = 1
  const random = () => (seed = (seed * 48_271) % 2_147_483_647) / 2_147_483_647
  for (const [steps, addShare] of [[20_000, 0.8], [40_000, 0.2], [20_000, 0.5]]) {
    const live = [...model.keys()]
    for (let step = 0; step < steps; step++) {
      if (random() < addShare) {
        const id = table.nextId()
        assert(id > 0 && !model.has(id))
        table.set(id, step)
        model.set(id, step)
        live.push(id)
      } else if (live.length > 0) {
        const [id] = live.splice(Math.floor(random() * live.length), 1)
        table.delete(id)
        model.delete(id)
        gone.push(id)
      }
    }
    for (const id of [...live, ...gone]) assert.equal(table.get(id), model.get(id))
    assert.equal(table.values().length, model.size)
  }
})
