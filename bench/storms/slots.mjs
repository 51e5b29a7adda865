// A server like vLLM or llama.cpp: it works on a few requests at a time, queues the rest, and never says 429.
import { setTimeout as sleep } from 'node:timers/promises'

/** @import { MockRequest, ReplyOptions } from '../../js/testing/index.js' */

/** How soon a slot is free again once its caller has left. */
const CHECK_EVERY_MS = 10
/** Steps of this share cover a range evenly. */
const STEP = 0.382

/**
 * @param {number} slots
 * @param {[least: number, most: number]} workMs
 * @returns {(request: MockRequest) => Promise<ReplyOptions>} The mock's `reply`.
 */
export function servedInSlots(slots, [least, most]) {
  /** @type {(() => void)[]} */
  const waiting = []
  let free = slots
  return async (request) => {
    if (free > 0) free--
    else await new Promise((resolve) => waiting.push(() => resolve(undefined)))

    const end = performance.now() + least + (most - least) * ((request.number * STEP) % 1)
    while (!request.aborted && performance.now() < end) await sleep(Math.min(CHECK_EVERY_MS, end - performance.now()))

    const next = waiting.shift()
    if (next) next()
    else free++
    return { delay: 0 }
  }
}
