// Signs reasoning, as providers do, so that a mock can tell its own from another's.
'use strict'
const { createHmac, randomBytes } = require('node:crypto')

class Signer {
  #secret = randomBytes(16)

  /** @param {string} text */
  sign(text) {
    return createHmac('sha256', this.#secret).update(text).digest('base64')
  }
}

exports.Signer = Signer
