'use strict'
// A stream as server-sent events, for a browser or an SDK.
const { setImmediate: ownTurn } = require('node:timers/promises')
const { publicError } = require('./error-handler')

/**
 * @typedef {{ read(): Promise<any>, leave(): void }} Source
 * @typedef {() => Promise<{ pieces: Iterable<Uint8Array>, isLast: boolean }>} Next
 */

const HEADERS = {
  'content-type': 'text/event-stream; charset=utf-8',
  // Compression and nginx would otherwise hold chunks back.
  'cache-control': 'no-cache, no-transform',
  'x-accel-buffering': 'no',
}

/** After each event, the `openai` package copies the rest of the piece that held it. */
const PIECE_BYTES = 8192
/** About ten chunks. */
const BACKLOG_LENGTH = 2048

/** @param {Source} source */
async function nextEvents(source) {
  try {
    const chunks = await source.read()
    return { data: `data: ${chunks?.replaceAll(',\n', '\n\ndata: ') ?? '[DONE]'}\n\n`, isLast: chunks === undefined }
  } catch (error) {
    return { data: `data: ${publicError(error).body}\n\n`, isLast: true }
  }
}

/** @param {Source} source @param {import('node:http').ServerResponse} res */
async function pipeEvents(source, res) {
  let resume = () => {}
  let isClosed = res.destroyed || res.writableEnded
  const onDrain = () => resume()
  const onClose = () => {
    isClosed = true
    source.leave()
    resume()
  }
  res.on('close', onClose).on('drain', onDrain)
  try {
    if (!res.headersSent) res.writeHead(res.statusCode, HEADERS)
    while (!isClosed) {
      const { data, isLast } = await nextEvents(source)
      if (isClosed || res.writableEnded) return
      if (isLast) return void res.end(data)
      if (!res.write(data)) await new Promise((resolve) => (resume = () => resolve(undefined)))
    }
  } finally {
    res.off('close', onClose).off('drain', onDrain)
    source.leave()
  }
}

/** A body that reads from the source only as fast as it is read itself. @param {Source} source @param {Next} next */
function bodyOf(source, next) {
  let isCancelled = false
  return new ReadableStream(
    {
      async pull(controller) {
        const { pieces, isLast } = await next()
        if (isCancelled) return
        for (const piece of pieces) controller.enqueue(piece)
        if (isLast) controller.close()
      },
      cancel() {
        isCancelled = true
        source.leave()
      },
    },
    { highWaterMark: 0 },
  )
}

/** Cuts only between events, as `openai` searches a partial one again for each piece. @param {Buffer} bytes */
function* piecesOf(bytes) {
  for (let start = 0, end; start < bytes.length; start = end) {
    const found = bytes.indexOf('\n\n', start + PIECE_BYTES)
    end = found === -1 ? bytes.length : found + 2
    yield bytes.subarray(start, end)
  }
}

/** @param {Source} source @param {() => Promise<{ bytes: Buffer, isLast: boolean }>} next @param {Record<string, string>} [headers] */
function responseOf(source, next, headers) {
  const body = bodyOf(source, async () => {
    const { bytes, isLast } = await next()
    // Backlogs that arrive together would be worked through in step, and their garbage would live long.
    if (bytes.length > BACKLOG_LENGTH) await ownTurn()
    return { pieces: piecesOf(bytes), isLast }
  })
  return new Response(body, { headers: { ...HEADERS, ...headers } })
}

/** @param {Source} source */
const eventResponse = (source) =>
  responseOf(source, () => nextEvents(source).then(({ data, isLast }) => ({ bytes: Buffer.from(data), isLast })))

/**
 * For a source of finished events, as bytes.
 * @param {Source} source @param {(error: unknown) => string} describe Gives the error event, or throws.
 * @param {Record<string, string>} headers
 */
function relayedEvents(source, describe, headers) {
  async function next() {
    try {
      const read = await source.read()
      return { bytes: read ? Buffer.from(read.buffer, read.byteOffset, read.length) : Buffer.of(), isLast: !read }
    } catch (error) {
      return { bytes: Buffer.from(describe(error)), isLast: true }
    }
  }
  return responseOf(source, next, headers)
}

exports.bodyOf = bodyOf
exports.eventResponse = eventResponse
exports.pipeEvents = pipeEvents
exports.relayedEvents = relayedEvents
