import { createHash } from 'node:crypto'

/** Each part of the soak draws from a sequence of its own, so that timing does not change its choices. */
export function seeded(...names) {
  let count = 0
  const next = () => createHash('sha256').update(`${names} ${count++}`).digest().readUInt32LE() / 2 ** 32
  const between = (least, most) => least + Math.floor(next() * (most - least + 1))
  return { between, chance: (share) => next() < share, pick: (items) => items[between(0, items.length - 1)] }
}
