'use strict'
// The user's own code, run so that its faults disturb no call.

/** @param {string} what @param {unknown} cause */
function warn(what, cause) {
  const warning = new Error(`${what} threw${cause instanceof Error ? `: ${cause.message}` : ''}`, { cause })
  process.emitWarning(Object.assign(warning, { name: 'LlmBreakwaterWarning' }))
}

/** @param {string} what @param {Function} callback @param {unknown} self @param {unknown[]} args */
function callSafely(what, callback, self, args) {
  try {
    const result = callback.apply(self, args)
    if (typeof result?.then === 'function') result.then(undefined, (/** @type {unknown} */ error) => warn(what, error))
  } catch (error) {
    warn(what, error)
  }
}

/**
 * Unlike `emit`, it goes on to the next listener after one that throws.
 * @param {import('node:events').EventEmitter} emitter @param {string} name @param {unknown[]} args
 */
function emitSafely(emitter, name, ...args) {
  if (emitter.listenerCount(name) === 0) return
  for (const listener of emitter.rawListeners(name)) callSafely(`A '${name}' listener`, listener, emitter, args)
}

exports.callSafely = callSafely
exports.emitSafely = emitSafely
exports.warn = warn
