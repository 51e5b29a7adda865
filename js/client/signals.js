'use strict'
// One listener for each signal, however many calls share it: Node warns from the eleventh, and adds each more slowly.

/** @typedef {{ abort(reason: unknown): void }} Abortable */

/** @type {WeakMap<AbortSignal, Set<Abortable>>} */
const watchers = new WeakMap()

/** @this {AbortSignal} */
function onAbort() {
  for (const watcher of watchers.get(this) ?? []) watcher.abort(this.reason)
}

/** @param {AbortSignal | undefined} signal @param {Abortable} watcher */
function watch(signal, watcher) {
  if (!signal) return
  let all = watchers.get(signal)
  if (!all) watchers.set(signal, (all = new Set()))
  if (all.size === 0) signal.addEventListener('abort', onAbort)
  all.add(watcher)
}

/** @param {AbortSignal | undefined} signal @param {Abortable} watcher */
function unwatch(signal, watcher) {
  const all = signal && watchers.get(signal)
  if (all?.delete(watcher) && all.size === 0) signal?.removeEventListener('abort', onAbort)
}

/**
 * Stops waiting for `work` at an abort; the work itself goes on.
 * @template T
 * @param {T | Promise<T>} work @param {AbortSignal | undefined} signal
 * @returns {T | Promise<T>}
 */
function untilAborted(work, signal) {
  if (!signal) return work
  return new Promise((resolve, reject) => {
    const watcher = { abort: reject }
    if (signal.aborted) reject(signal.reason)
    watch(signal, watcher)
    void Promise.resolve(work)
      .finally(() => unwatch(signal, watcher))
      .then(resolve, reject)
  })
}

/** @param {any} signal @returns {signal is AbortSignal} */
function isSignal(signal) {
  return typeof signal?.aborted === 'boolean' && typeof signal.addEventListener === 'function'
}

exports.isSignal = isSignal
exports.untilAborted = untilAborted
exports.unwatch = unwatch
exports.watch = watch
