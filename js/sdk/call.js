'use strict'
// An SDK's call. The SDK always passes a signal of its own, so one in the call options aborts the call as well.
const { Call } = require('../client/call')
const { isSignal, unwatch, watch } = require('../client/signals')

/** @import { CallOptions } from '../../index.js' */

class SdkCall extends Call {
  /** Lets go of the signals, which may outlive the call by far. */
  unlink = () => {}

  /** @param {import('../client/session').Session} session @param {CallOptions | undefined} options @param {AbortSignal} [own] */
  constructor(session, options, own) {
    super(session, options)
    const given = this.signal
    if (!given || !isSignal(own)) this.signal = given ?? own
    else this.signal = [given, own].find(({ aborted }) => aborted) ?? this.#either(given, own)
  }

  /** AbortSignal.any leaks on older Nodes. @param {AbortSignal[]} signals */
  #either(...signals) {
    const controller = new AbortController()
    for (const signal of signals) watch(signal, controller)
    this.unlink = () => signals.forEach((signal) => unwatch(signal, controller))
    return controller.signal
  }

  /** @override */
  end() {
    super.end()
    // A call that is no stream may yet wait for the fallback, so its `fetch` unlinks it.
    if (this.channel) this.unlink()
  }
}

exports.SdkCall = SdkCall
