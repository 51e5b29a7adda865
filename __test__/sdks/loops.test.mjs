// An agent survives a switch of provider at any step of its loop, and the switch back.
import assert from 'node:assert/strict'
import { describe, test } from 'node:test'
import { ProtectedClient } from '../../index.mjs'
import { AGENTS } from './agents.mjs'
import { directOptions, startProvider } from './providers.mjs'
import { ANSWER, QUESTION, SYSTEM, forecaster, stepOf } from './task.mjs'

const STEPS = [1, 2, 3]
/** The steps at which the first provider fails, and how. */
const OUTAGES = [
  [[1], 503],
  [[2], { fault: 'error', after: 0 }],
  [[3], { fault: 'cut', after: 0 }],
  [[1, 2, 3], { fault: 'reset' }],
]

for (const [name, { sdk, api, run }] of Object.entries(AGENTS)) {
  describe(name, () => {
    test('with no client, the strict mock takes all that the SDK sends', async (t) => {
      const mock = await startProvider(t, api, { reply: forecaster })
      assert.equal(await run(directOptions(mock, sdk), mock.endpoint.model), ANSWER)
      assert.deepEqual(mock.requests.map(stepOf), STEPS)
    })

    for (const backupApi of api === 'gemini' ? [api] : ['chat', 'responses', 'messages']) {
      for (const [failing, failure] of OUTAGES) {
        test(`to ${backupApi} at step ${failing}`, async (t) => {
          const answered = []
          const answerAs = (provider) => (request) => {
            const step = stepOf(request)
            if (provider === 'first' && failing.includes(step)) return failure
            answered.push({ step, provider, request })
            return forecaster(request)
          }
          const first = await startProvider(t, api, { reply: answerAs('first') })
          const backup = await startProvider(t, backupApi, { reply: answerAs('backup') })
          const client = new ProtectedClient({ providers: [first.entry, backup.entry], maxRetries: 0 })

          assert.equal(await run(client.optionsFor(sdk), first.entry.model), ANSWER)
          assert.deepEqual(answered.map(({ step }) => step), STEPS)
          for (const { step, provider, request } of answered) {
            // What the backup has stored stays with it while it is well.
            const mayStay = api === 'responses' && backupApi === api && step > failing[0]
            if (!mayStay) assert.equal(provider, failing.includes(step) ? 'backup' : 'first', `step ${step}`)
            const sent = JSON.stringify(request.body)
            assert.ok(sent.includes(SYSTEM) && sent.includes('"weather"'), sent)
            assert.ok(sent.includes(QUESTION) || request.body.previous_response_id, sent)
          }
          // Only reasoning from another provider of the same format can be refused. A 404 may be the try of /responses.
          const refused = [...first.requests, ...backup.requests.filter((request) => request.api === backupApi)].filter(
            ({ status }) => status >= 400 && status < 500,
          )
          if (backupApi !== api) assert.deepEqual(refused.map(({ body }) => JSON.stringify(body)), [])
        })
      }
    }
  })
}
