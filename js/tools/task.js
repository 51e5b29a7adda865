'use strict'
const { isSignal } = require('../client/signals')

/**
 * Checks the arguments of `enqueue` and `execute`, which are too hot to send to Rust as JSON.
 * @param {unknown} fn @param {{ priority?: number, signal?: AbortSignal } | undefined} options @param {string[]} known
 */
function checkTask(fn, options, known) {
  if (typeof fn !== 'function') throw new TypeError('Give a function that starts the work, not its result')
  if (options === undefined || options === null) return
  if (typeof options !== 'object') throw new TypeError(`options must be an object: { ${known.join(', ')} }`)
  for (const name in options) if (!known.includes(name)) throw new TypeError(`unknown option ${name}`)
  if (typeof (options.priority ?? 0) !== 'number') throw new TypeError('priority must be a number')
  if (options.signal && !isSignal(options.signal)) throw new TypeError('signal must be an AbortSignal')
  if (options.signal?.aborted) throw options.signal.reason
}

exports.checkTask = checkTask
