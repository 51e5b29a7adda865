// The shop's web app. Retries, limits and the breaker are the client's job, so the route has none of its own.
import express from 'express'
import { errorHandler } from 'llm-breakwater'

const INSTRUCTIONS = 'You answer questions for the customers of a furniture shop. Be brief, and never invent an order.'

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
  else res.status(400).json({ error: 'Send {"message": "your question"} with Content-Type: application/json' })
}

/** @type {import('express').ErrorRequestHandler} */
const unreadableBody = (error, _req, res, next) => {
  // Express's own page for this would show a stack trace.
  if (error.expose) res.status(error.status).json({ error: error.message })
  else next(error)
}

/** @param {import('llm-breakwater').ProtectedClient} client */
export function createApp(client) {
  const app = express()

  app.post('/chat', express.json(), unreadableBody, requireMessage)
  app.post('/chat', async (req, res) => {
    const { choices, meta } = await client.chatCompletion(requestFor(req.body.message))
    res.json({ reply: choices[0].message.content, source: meta.source })
  })

  app.use(errorHandler())
  return app
}
