import { once } from 'node:events'
import express from 'express'
import { ProtectedClient, errorHandler } from 'llm-breakwater'
import { startMockProvider } from 'llm-breakwater/testing'

const mock = await startMockProvider()
mock.script({ status: 429, headers: { 'retry-after-ms': '10' } }, 'answered')
const client = new ProtectedClient({ ...mock.endpoint, baseDelay: 1 })

const app = express()
app.post('/chat', express.text(), async (req, res) => {
  res.send(await client.chatCompletion([{ role: 'user', content: req.body }]))
})
app.use(errorHandler())
const server = app.listen(0, '127.0.0.1')
await once(server, 'listening')

const response = await fetch(`http://127.0.0.1:${server.address().port}/chat`, { method: 'POST', body: 'Hello' })
console.log(await response.text())
server.close().closeAllConnections()
await mock.close()
