// The shop's web app. Retries, limits and the breaker are the client's job, so the route has none of its own.
import { fileURLToPath } from 'node:url'
import express from 'express'
import { errorHandler } from 'llm-breakwater'

const INSTRUCTIONS = 'You answer questions for the customers of a furniture shop. Be brief, and never invent an order.'
const USAGE = 'Send {"message": "your question"} with Content-Type: application/json'

/**
 * @param {string} message
 * @returns {import('llm-breakwater/chat').ChatRequest}
 */
const requestFor = (message) => ({
  messages: [
    { role: 'system', content: INSTRUCTIONS },
    { role: 'user', content: message },
  ],
})

/** @type {import('express').RequestHandler} */
const requireMessage = (req, res, next) => {
  const message = req.body?.message
  if (typeof message === 'string' && message.trim()) next()
  else res.status(400).json({ error: { message: USAGE } })
}

/** @type {import('express').ErrorRequestHandler} */
const unreadableBody = (error, _req, res, next) => {
  // Express's own page for this would show a stack trace.
  if (error.expose) res.status(error.status).json({ error: { message: error.message } })
  else next(error)
}

/** @param {import('llm-breakwater').ProtectedClient} client */
export function createApp(client) {
  const app = express()

  app.use(express.static(fileURLToPath(new URL('page', import.meta.url))))
  app.post(['/chat', '/chat/stream'], express.json(), unreadableBody, requireMessage)
  app.post('/chat', async (req, res) => {
    const { choices, meta } = await client.chatCompletion(requestFor(req.body.message))
    const { content, refusal } = choices[0].message
    res.json({ reply: content || refusal || '', source: meta.source })
  })

  app.post('/chat/stream', async (req, res) => {
    // pipeTo notices a browser that leaves. The signal is for one that leaves before the first word.
    const left = new AbortController()
    res.on('close', () => left.abort())
    try {
      const request = requestFor(req.body.message)
      const stream = await client.chatCompletion({ ...request, stream: true }, { signal: left.signal })
      await stream.pipeTo(res.set('x-answer-source', stream.meta.source))
    } catch (error) {
      if (!left.signal.aborted) throw error
    }
  })

  app.use(errorHandler())
  return app
}
