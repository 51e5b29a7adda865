// A call and a stream, through whichever copy of the package the caller loaded.
const assert = require('node:assert/strict')

module.exports = async function call({ ApiError, ProtectedClient }, { startMockProvider }) {
  const mock = await startMockProvider()
  const client = new ProtectedClient({ ...mock.endpoint, baseDelay: 1 })
  const messages = [{ role: 'user', content: 'Hello' }]

  mock.script(503)
  assert.equal(await client.chatCompletion(messages), 'echo: Hello')
  let text = ''
  for await (const chunk of await client.chatCompletion({ messages, stream: true })) {
    text += chunk.choices[0]?.delta.content ?? ''
  }
  assert.equal(text, 'echo: Hello')
  mock.script(400)
  await assert.rejects(client.chatCompletion(messages), ApiError)

  await mock.close()
  console.log('answered')
}
