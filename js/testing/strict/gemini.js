// What Gemini's native API refuses.
'use strict'
const { listOf } = require('../api.js')
const { gemini } = require('../gemini.js')
const { Refusal, setOf, unknownField } = require('./rules.js')

/** @import { Account } from '../api.js' */

const FIELDS = setOf(`
  cachedContent contents generationConfig labels model safetySettings serviceTier store systemInstruction toolConfig tools`)
/** What Google takes in place of a signature, for a call that another model made. */
const STAND_INS = setOf('skip_thought_signature_validator context_engineering_is_the_way_to_go')

/** @param {any} content @param {string} kind */
const partsOf = (content, kind) => listOf(content?.parts).filter((part) => part[kind])

/** @param {any[]} contents */
function checkTurns(contents) {
  if (contents.length === 0) throw new Refusal('* GenerateContentRequest.contents: contents is not specified')
  for (const [turn, content] of contents.entries()) {
    if (!['user', 'model', undefined].includes(content.role)) throw new Refusal('Please use a valid role: user, model.')
    if (!content.parts?.length) throw new Refusal(`* GenerateContentRequest.contents[${turn}].parts: contents.parts must not be empty.`)
  }
  let calls = 0
  for (const content of [...contents, {}]) {
    if (content.role === 'model') {
      calls += partsOf(content, 'functionCall').length
      continue
    }
    if (partsOf(content, 'functionResponse').length !== calls) {
      throw new Refusal(
        calls === 0
          ? 'Please ensure that function response turn comes immediately after a function call turn.'
          : 'Please ensure that the number of function response parts is equal to the number of function call parts of the function call turn.',
      )
    }
    calls = 0
  }
}

/** @param {any[]} contents @param {boolean} isRequired @param {Account} account */
function checkSignatures(contents, isRequired, { signer }) {
  // Only the steps since the user last wrote need one, on the first call of each.
  const lastQuestion = contents.findLastIndex((content) => content.role !== 'model' && partsOf(content, 'text').length > 0)
  let isFirstCall = true
  for (const [turn, content] of contents.entries()) {
    if (content.role !== 'model') isFirstCall = true
    for (const { functionCall: call, thoughtSignature: signature } of content.parts) {
      if (signature && !STAND_INS.has(signature) && signature !== signer.sign(String(call?.name))) {
        throw new Refusal('Corrupted thought signature.')
      }
      if (!call) continue
      if (isRequired && isFirstCall && !signature && turn > lastQuestion) {
        throw new Refusal(`Function call is missing a thought_signature in functionCall parts. Function call \`${call.name}\`, position ${turn + 1}.`)
      }
      isFirstCall = false
    }
  }
}

/** @param {import('../index.js').MockRequest} request @param {Account} account */
function checkGemini(request, account) {
  const { body } = request
  const name = unknownField(body, FIELDS)
  if (name) throw new Refusal(`Invalid JSON payload received. Unknown name "${name}": Cannot find field.`)
  checkTurns(body.contents)
  checkSignatures(body.contents, /^gemini-[3-9]/.test(gemini.modelOf(request) ?? ''), account)
}

module.exports = { checkGemini }
