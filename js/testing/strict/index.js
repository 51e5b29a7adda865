// Strict mode: refuses what the real provider of each API is known to refuse, so that a wrong translation fails a test.
'use strict'
const { checkChat } = require('./chat.js')
const { checkGemini } = require('./gemini.js')
const { checkMessages } = require('./messages.js')
const { checkResponses } = require('./responses.js')
const { Refusal } = require('./rules.js')

/** @import { Account } from '../api.js' */
/** @import { MockRequest, ReplyOptions } from '../index.js' */

/** @type {Record<string, ((request: MockRequest, account: Account) => void) | undefined>} */
const CHECKS = { chat: checkChat, responses: checkResponses, messages: checkMessages, gemini: checkGemini }

/**
 * @param {MockRequest} request
 * @param {Account} account
 * @returns {ReplyOptions | undefined}
 */
function strictRefusal(request, account) {
  try {
    CHECKS[request.api ?? '']?.(request, account)
  } catch (error) {
    if (error instanceof Refusal) return error.reply
    // A null or a number where an object belongs.
    if (error instanceof TypeError) return new Refusal(`The request is malformed: ${error.message}`).reply
    throw error
  }
}

module.exports = { strictRefusal }
