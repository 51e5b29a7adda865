// How cases apply load, and read CPU time and memory.
import { setTimeout as sleep } from 'node:timers/promises'
import { getHeapStatistics } from 'node:v8'

export const MB = 1024 * 1024

/** Milliseconds on a clock that all processes of a machine share. */
export const now = () => Number(process.hrtime.bigint()) / 1e6

/** Never reached, but reported in the headers of every reply. */
export const HIGH_LIMITS = { rpm: 60_000_000, tpm: 100_000_000_000 }

/**
 * @param {number} inFlight
 * @param {(started: number) => boolean} more
 * @param {(index: number) => Promise<unknown>} call
 * @returns {Promise<number>} The number of calls.
 */
export async function keepInFlight(inFlight, more, call) {
  let started = 0
  async function loop() {
    while (more(started)) await call(started++)
  }
  await Promise.all(Array.from({ length: inFlight }, loop))
  return started
}

/** @returns {(units: number) => { cpuUs: number, jsThreadUs: number }} Reads the CPU time since, per unit of work. */
export function startCpuClock() {
  const all = process.cpuUsage()
  const thread = process.threadCpuUsage()
  return (units) => {
    /** @param {NodeJS.CpuUsage} usage */
    const each = ({ user, system }) => (user + system) / units
    return { cpuUs: each(process.cpuUsage(all)), jsThreadUs: each(process.threadCpuUsage(thread)) }
  }
}

/** Bytes resident after a full collection, native ones included, less the room that V8 keeps empty in its heap. */
export async function heldMemory() {
  // Finalizers run between collections, and free more for the next.
  for (let pass = 0; pass < 3; pass++) {
    globalThis.gc?.()
    await sleep(20)
  }
  const heap = getHeapStatistics()
  return process.memoryUsage.rss() - heap.total_physical_size + heap.used_heap_size
}

/** The most bytes that were ever resident. */
export const peakMemory = () => process.resourceUsage().maxRSS * 1024
