'use strict'
// This thread's link to the engine: hands each message to whoever waits for it.
const { setInterval } = require('node:timers')
const native = require('./binding')
const { IdTable } = require('./id-table')

/**
 * @import { Message } from './native'
 * @typedef {{ receive(message: Message, attachment: any): void }} Receiver
 */

const Kind = /** @type {const} */ ({
  answer: 0,
  failed: 1,
  event: 2,
  score: 3,
  streamOpened: 4,
  chunks: 5,
  streamEnded: 6,
  go: 7,
})

class Port {
  link = new native.Port(() => this.drain())
  marker = this.link.marker()
  /** @type {IdTable<Receiver>} */
  receivers = new IdTable()
  /** For the events that no pending call caused. @type {Map<number, WeakRef<Receiver>>} */
  #clients = new Map()
  #collected = new FinalizationRegistry((/** @type {number} */ id) => this.#clients.delete(id))
  /** Nothing native holds the event loop, so this does while anyone waits. */
  #anchor = setInterval(() => {}, 2 ** 30).unref()
  #holds = 0
  #isDraining = false
  #willFlush = false

  /** @returns {number} */
  nextId() {
    let id
    do id = this.receivers.nextId()
    while (this.#clients.has(id))
    return id
  }

  /** @param {number} id @param {Receiver} client */
  addClient(id, client) {
    this.#clients.set(id, new WeakRef(client))
    this.#collected.register(client, id)
  }

  hold() {
    if (this.#holds++ === 0) this.#anchor.ref()
  }

  release() {
    if (--this.#holds === 0) this.#anchor.unref()
  }

  /** The calls of one turn of the event loop wake the engine once. */
  flushSoon() {
    if (this.#willFlush) return
    this.#willFlush = true
    void Promise.resolve().then(this.#flush)
  }

  #flush = () => {
    this.#willFlush = false
    this.link.flush()
  }

  drain() {
    // A listener may ask for a drain; the running one then delivers its messages in order.
    if (this.#isDraining) return
    this.#isDraining = true
    try {
      for (let lot; (lot = this.link.take()) !== null; ) {
        for (const message of /** @type {Message[]} */ (JSON.parse(lot))) this.#deliver(message)
      }
    } finally {
      this.#isDraining = false
    }
  }

  /** @param {Message} message */
  #deliver(message) {
    const kind = message[0]
    const isAttached = kind === Kind.chunks || ((kind === Kind.answer || kind === Kind.streamEnded) && message[3])
    const attachment = isAttached ? this.link.takeAttachment() : undefined
    const client = kind === Kind.event ? this.#clients.get(message[2])?.deref() : undefined
    const receiver = this.receivers.get(message[1]) ?? client
    receiver?.receive(message, attachment)
  }
}

/** @type {Port | undefined} */
let port

/** Opened on first use, so that loading the package starts no thread. */
function thePort() {
  return (port ??= new Port())
}

exports.Kind = Kind
exports.Port = Port
exports.thePort = thePort
