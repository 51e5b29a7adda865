// Against a real model server. At temperature 0 the model knows the capitals, which shows whose answer is whose.
import assert from 'node:assert/strict'
import { after, test } from 'node:test'
import { setTimeout as sleep } from 'node:timers/promises'
import { createOpenAI } from '@ai-sdk/openai'
import { ChatOpenAI } from '@langchain/openai'
import { streamText } from 'ai'
import { ProtectedClient } from 'llm-breakwater'
import OpenAI from 'openai'
import { collect } from '../support/providers.mjs'
import { textOf } from '../support/streams.mjs'
import { SLOTS, startLlama, WINDOW } from './llama.mjs'

const CAPITALS = { France: 'Paris', Italy: 'Rome', Japan: 'Tokyo', Spain: 'Madrid', Germany: 'Berlin', Egypt: 'Cairo' }
const question = (country) => `What is the capital of ${country}?`
const ask = (country) => ({ messages: [{ role: 'user', content: question(country) }], temperature: 0, max_tokens: 12 })
/** Goes on for long after its first chunk. */
const LONG = { ...ask('France'), stream: true, ignore_eos: true, max_tokens: WINDOW - 64 }
const contentOf = ({ choices }) => choices[0].message.content

const llama = await startLlama('llama')
after(llama.kill)
const clientWith = (options) => new ProtectedClient({ providers: [llama.endpoint], ...options })

test('a plain answer and a streamed one, each with its usage', async () => {
  const client = clientWith()
  const plain = await client.chatCompletion(ask('France'))
  assert.match(contentOf(plain), /Paris/)

  const stream_options = { include_usage: true }
  const stream = await client.chatCompletion({ ...ask('France'), stream: true, stream_options })
  const chunks = await collect(stream)
  const whole = await stream.finalCompletion()
  assert.ok(chunks.length > 3)
  assert.match(contentOf(whole), /Paris/)
  assert.equal(await textOf(chunks), contentOf(whole))
  const cachedIn = ({ usage }) => usage.prompt_tokens_details.cached_tokens
  assert.deepEqual(client.getStatus().providers[0].usage, {
    inputTokens: 2 * plain.usage.prompt_tokens,
    cachedInputTokens: cachedIn(plain) + cachedIn(whole),
    outputTokens: plain.usage.completion_tokens + whole.usage.completion_tokens,
  })
})

test('more calls than it has slots each get their own answer, at the first attempt', async () => {
  const client = clientWith()
  const countries = Object.keys(CAPITALS)
  assert.ok(countries.length > 2 * SLOTS)
  async function check(country, stream) {
    const answer = await client.chatCompletion({ ...ask(country), stream })
    assert.match(stream ? await textOf(answer) : contentOf(answer), new RegExp(CAPITALS[country]))
    assert.equal(answer.meta.attempts, 1)
  }
  await Promise.all(countries.flatMap((country) => [check(country, false), check(country, true)]))
})

test('a conversation that overflows the context is ECONTEXT, and is answered with `truncate`', async () => {
  const turn = [
    { role: 'user', content: 'Please remember that the delivery for order 58213 is booked for Tuesday morning.' },
    { role: 'assistant', content: 'I have noted that the delivery is booked for Tuesday morning.' },
  ]
  const request = { ...ask('Italy'), messages: [...Array(30).fill(turn).flat(), ...ask('Italy').messages] }
  for (const stream of [false, true]) {
    await assert.rejects(clientWith().chatCompletion({ ...request, stream }), { code: 'ECONTEXT' })
    const answer = await clientWith({ truncate: { reserve: WINDOW / 2 } }).chatCompletion({ ...request, stream })
    assert.match(stream ? await textOf(answer) : contentOf(answer), /Rome/)
    assert.ok(answer.meta.truncated > 0 && answer.meta.truncated < 60, `${answer.meta.truncated} messages were dropped`)
  }
})

test('a wrong key is EAUTH', async () => {
  const client = new ProtectedClient({ providers: [{ ...llama.endpoint, apiKey: 'wrong' }] })
  await assert.rejects(client.chatCompletion(ask('France')), { code: 'EAUTH' })
})

test('leaving a stream stops the model', async () => {
  for await (const _ of await clientWith().chatCompletion(LONG)) break
  let slots
  while ((slots = await llama.slots()).some((slot) => slot.is_processing)) await sleep(20)
  const { params, next_token } = slots.find((slot) => slot.params?.ignore_eos)
  assert.ok(next_token[0].n_decoded < params.n_predict, `It wrote all ${params.n_predict} tokens`)
})

test('each SDK streams from it', async () => {
  const client = clientWith()
  const { model } = llama.endpoint
  const openai = new OpenAI(client.optionsFor('openai'))
  assert.match(await textOf(await openai.chat.completions.create({ ...ask('Japan'), model, stream: true })), /Tokyo/)

  const settings = { temperature: 0, max_output_tokens: 16, stream: true }
  const events = await openai.responses.create({ model, input: question('Italy'), ...settings })
  assert.match((await collect(events, ({ delta }) => delta ?? '')).join(''), /Rome/)

  // This server's /responses events lack fields that the AI SDK demands.
  const chat = createOpenAI(client.optionsFor('ai')).chat(model)
  const { text } = streamText({ model: chat, prompt: question('Spain'), temperature: 0, maxOutputTokens: 16 })
  assert.match(await text, /Madrid/)

  const langchain = new ChatOpenAI({ model, temperature: 0, maxTokens: 12, ...client.optionsFor('langchain') })
  assert.match((await collect(await langchain.stream(question('Egypt')), (chunk) => chunk.text)).join(''), /Cairo/)
})

test('killed mid-stream: open streams throw, and the backup takes the calls that waited and the next', async (t) => {
  const doomed = await startLlama('doomed')
  t.after(doomed.kill)
  const client = new ProtectedClient({ providers: [doomed.endpoint, llama.endpoint] })
  const open = await Promise.all(Array.from({ length: SLOTS }, () => client.chatCompletion(LONG)))
  const waiting = client.chatCompletion({ ...ask('Germany'), stream: true })
  while (client.getStatus().providers[0].inFlight <= SLOTS) await sleep(1)
  await doomed.kill()

  for (const stream of open) await assert.rejects(textOf(stream), { code: 'ESTREAM', provider: 'doomed' })
  const moved = await waiting
  assert.match(await textOf(moved), /Berlin/)
  assert.deepEqual([moved.meta.provider, moved.meta.attempts], ['llama', 2])
  const next = await client.chatCompletion(ask('France'))
  assert.match(contentOf(next), /Paris/)
  assert.equal(next.meta.provider, 'llama')
})
