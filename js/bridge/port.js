'use strict'
// This thread's link to the engine: hands each message to whoever waits for it.
const { setImmediate, setInterval } = require('node:timers')
const native = require('./binding')
const { IdTable } = require('./id-table')
const { Outgoing } = require('./outgoing')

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

const HAS_META = Object.keys(Kind).map((name) => ['answer', 'failed', 'streamOpened', 'streamEnded'].includes(name))
const SOURCES = /** @type {const} */ (['provider', 'cache', 'fallback'])

/** @param {any[]} fields In the order of src/engine/message.rs. */
function metaOf(fields) {
  /** @type {import('../../index.js').Meta} */
  const meta = { source: SOURCES[fields[0]], attempts: fields[3], latency: fields[4] / 1000, queued: fields[5] / 1000 }
  if (fields[1] !== null) meta.provider = fields[1]
  if (fields[2] !== null) meta.model = fields[2]
  if (fields[6] !== null) meta.requestId = fields[6]
  if (fields[7] !== null) meta.cost = fields[7]
  if (fields[8] !== null) meta.quality = fields[8]
  if (fields[9] !== null) meta.truncated = fields[9]
  return meta
}

class Port {
  link = new native.Port(() => this.#drainSoon())
  marker = this.link.marker()
  outgoing = new Outgoing()
  /** @type {IdTable<Receiver>} */
  receivers = new IdTable()
  /** For the events that no pending call caused. @type {Map<number, WeakRef<Receiver>>} */
  #clients = new Map()
  #collected = new FinalizationRegistry((/** @type {number} */ id) => this.#clients.delete(id))
  /** Nothing native holds the event loop, so this does while anyone waits. */
  #anchor = setInterval(() => {}, 2 ** 30).unref()
  #willDrain = false
  #holds = 0
  #isDraining = false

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

  /** @param {number} id */
  cancel(id) {
    // The engine must hear of a call before it can drop it.
    this.outgoing.send()
    this.link.cancel(id)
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

  /** Node delivers up to 1,000 wake-ups in a row. Draining in each would let busy callers starve timers and sockets. */
  #drainSoon() {
    if (this.#willDrain) return
    this.#willDrain = true
    setImmediate(() => {
      this.#willDrain = false
      this.drain()
    })
  }

  /** @param {Message} message */
  #deliver(message) {
    const kind = message[0]
    if (HAS_META[kind]) message[2] = metaOf(/** @type {any} */ (message[2]))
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
