'use strict'
// This thread's link to the engine: hands each message to whoever waits for it.
const { setImmediate, setInterval } = require('node:timers')
const native = require('./binding')
const { Outgoing } = require('./outgoing')

/**
 * @import { Message } from './native'
 * @typedef {object} Receiver
 * @property {(message: Message, attachment: any) => void} receive
 * @property {(error: unknown) => void} fail One of its messages could not be read, or `receive` threw.
 * @property {{ thrownAt(asking: number): unknown }} [keys] A client's `apiKey` functions.
 */

/** Between two messages, as src/node/outbox.rs writes them. */
const SEPARATOR = '\x1e'
/** Ids stay small integers, which V8 does not allocate. */
const LAST_ID = 2 ** 30 - 1

class Bridge {
  native = new native.Bridge(() => this.#drainSoon())
  placeholder = this.native.placeholder()
  outgoing = new Outgoing()
  /** @type {Map<number, Receiver>} */
  receivers = new Map()
  /** For the events that no pending call caused. @type {Map<number, WeakRef<Receiver>>} */
  #clients = new Map()
  #collected = new FinalizationRegistry((/** @type {number} */ id) => this.#clients.delete(id))
  /** Nothing native holds the event loop, so this does while anyone waits. */
  #anchor = setInterval(() => {}, 2 ** 30).unref()
  #lastId = 0
  #willDrain = false
  #holds = 0
  #isDraining = false

  /** @returns {number} Never 0, which stands for no call. */
  nextId() {
    do this.#lastId = (this.#lastId % LAST_ID) + 1
    while (this.receivers.has(this.#lastId) || this.#clients.has(this.#lastId))
    return this.#lastId
  }

  /** @param {number} id @param {Receiver} client */
  addClient(id, client) {
    this.#clients.set(id, new WeakRef(client))
    this.#collected.register(client, id)
  }

  /** @param {number} id */
  client(id) {
    return this.#clients.get(id)?.deref()
  }

  hold() {
    if (this.#holds++ === 0) this.#anchor.ref()
  }

  release() {
    if (--this.#holds === 0) this.#anchor.unref()
  }

  /** @param {number} id */
  cancel(id) {
    // The engine must hear of a call before it can drop it.
    this.outgoing.send()
    this.native.cancel(id)
  }

  /** Delivers all that is waiting. */
  drain() {
    // A listener may ask for a drain; the running one then delivers its messages in order.
    if (this.#isDraining) return
    this.#isDraining = true
    try {
      for (let text; (text = this.native.take()) !== null; ) {
        for (const json of text.split(SEPARATOR)) this.#deliver(json)
      }
    } finally {
      this.#isDraining = false
    }
  }

  /** Node delivers up to 1,000 wake-ups in a row. Draining in each would let busy callers starve timers and sockets. */
  #drainSoon() {
    if (this.#willDrain) return
    this.#willDrain = true
    setImmediate(() => {
      this.#willDrain = false
      this.drain()
    })
  }

  /** A throw ends the call that the message was for, and no other. @param {string} json */
  #deliver(json) {
    /** @type {Receiver | undefined} */
    let receiver
    try {
      const message = /** @type {Message} */ (JSON.parse(json))
      receiver = this.receivers.get(message.id)
      if (message.kind === 'event' || message.kind === 'key') receiver ??= this.client(message.client)
      const { attachment } = message
      receiver?.receive(message, attachment === undefined ? undefined : this.native.takeAttachment(attachment))
    } catch (error) {
      receiver ??= this.receivers.get(Number(/^\{"id":(\d+)/.exec(json)?.[1]))
      receiver?.fail(error)
    }
  }
}

/** @type {Bridge | undefined} */
let bridge

/** Opened on first use, so that loading the package starts no thread. */
function theBridge() {
  return (bridge ??= new Bridge())
}

exports.Bridge = Bridge
exports.theBridge = theBridge
