'use strict'
// Options that put another SDK behind a client: its `fetch` leads to the engine, and its own retries are off.
const { ApiError } = require('../client/errors')
const { aiErrors, openaiErrors } = require('./errors')
const { fetchThrough } = require('./fetch')

/** @import { Session } from '../client/session' */

/** No host has this name, so an SDK that loses our `fetch` reaches nobody. */
const baseURL = 'https://llm-breakwater.invalid/v1'
const apiKey = 'held-by-llm-breakwater'
/** The SDK's timeout would run while a call waits in the queue. Timers cannot be longer than this. */
const outOfTheWay = { maxRetries: 0, timeout: 2 ** 31 - 1 }

/** @param {Session} session @param {import('./errors').Errors} errors */
function fetchFor(session, errors) {
  /** @type {typeof globalThis.fetch} */
  const fetch = async (input, init) => {
    errors.refuseRetry?.(init)
    try {
      return await fetchThrough(session, errors, input, init)
    } catch (error) {
      if (error instanceof ApiError) return errors.answer(error, String(input))
      throw error
    }
  }
  // Without it, `openai` fetches a data: URL to find the class.
  return Object.assign(fetch, { Response })
}

/** @param {Session} session @param {string} sdk */
function optionsFor(session, sdk) {
  if (sdk === 'ai') return { apiKey, baseURL, fetch: fetchFor(session, aiErrors) }
  const fetch = fetchFor(session, openaiErrors())
  if (sdk === 'openai') return { apiKey, baseURL, fetch, ...outOfTheWay }
  if (sdk === 'langchain') return { apiKey, ...outOfTheWay, configuration: { baseURL, fetch } }
  throw new TypeError("optionsFor takes 'openai', 'ai' or 'langchain'")
}

exports.optionsFor = optionsFor
