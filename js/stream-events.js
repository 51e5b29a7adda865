'use strict'
// A stream as server-sent events, for a browser.
const { publicError } = require('./error-handler')

/** @typedef {{ read(): Promise<string | undefined>, leave(): void }} Source */

const HEADERS = {
  'content-type': 'text/event-stream; charset=utf-8',
  // Compression and nginx would otherwise hold chunks back.
  'cache-control': 'no-cache, no-transform',
  'x-accel-buffering': 'no',
}

/** @param {Source} source @returns {Promise<{ events: string, isLast: boolean }>} */
async function nextEvents(source) {
  try {
    const chunks = await source.read()
    return { events: `data: ${chunks?.replaceAll(',\n', '\n\ndata: ') ?? '[DONE]'}\n\n`, isLast: chunks === undefined }
  } catch (error) {
    return { events: `data: ${publicError(error).body}\n\n`, isLast: true }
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
    for (;;) {
      const { events, isLast } = await nextEvents(source)
      if (isClosed || res.writableEnded) return
      if (isLast) return void res.end(events)
      if (!res.write(events)) await new Promise((resolve) => (resume = () => resolve(undefined)))
    }
  } finally {
    res.off('close', onClose).off('drain', onDrain)
    source.leave()
  }
}

/** @param {Source} source */
function eventResponse(source) {
  let isCancelled = false
  const body = new ReadableStream(
    {
      async pull(controller) {
        const { events, isLast } = await nextEvents(source)
        if (isCancelled) return
        controller.enqueue(Buffer.from(events))
        if (isLast) controller.close()
      },
      cancel() {
        isCancelled = true
        source.leave()
      },
    },
    { highWaterMark: 0 },
  )
  return new Response(body, { headers: HEADERS })
}

exports.eventResponse = eventResponse
exports.pipeEvents = pipeEvents
