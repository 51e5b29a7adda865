'use strict'
// Options that put another SDK behind a client: its `fetch` leads to the engine, and its own retries are off.
const { ApiError } = require('../client/errors')
const { checkCallOptions, inScope } = require('../client/scope')
const { aiErrors, httpErrors } = require('./errors')
const { fetchThrough } = require('./fetch')
const { RetryGuard } = require('./retries')

/**
 * @import { Session } from '../client/session'
 * @import { CallOptions, SdkOptions } from '../../index.js'
 */

/** No host has this name, so an SDK that loses our `fetch` reaches nobody. */
const origin = 'https://llm-breakwater.invalid'
const baseURL = `${origin}/v1`
const apiKey = 'held-by-llm-breakwater'
/** The SDK's timeout would run while a call waits in the queue. Timers cannot be longer than this. */
const outOfTheWay = { maxRetries: 0, timeout: 2 ** 31 - 1 }

/** Anthropic's SDK adds /v1 itself. @param {typeof globalThis.fetch} fetch */
const forAnthropic = (fetch) => ({ baseURL: origin, fetch, ...outOfTheWay, streamIdleTimeout: null })

/** @type {{ [Sdk in keyof SdkOptions]: (fetch: typeof globalThis.fetch) => SdkOptions[Sdk] }} */
const SDKS = {
  openai: (fetch) => ({ apiKey, baseURL, fetch, ...outOfTheWay }),
  anthropic: (fetch) => ({ apiKey, ...forAnthropic(fetch) }),
  // An environment variable would otherwise switch it to Vertex AI's paths.
  google: (fetch) => ({ apiKey, vertexai: false, httpOptions: { baseUrl: origin, apiVersion: 'v1', fetch } }),
  ai: (fetch) => ({ apiKey, baseURL, fetch }),
  langchain: (fetch) => ({
    apiKey,
    ...outOfTheWay,
    // A call that has waited in LangChain's own queue runs in another call's async context, and would take its options.
    maxConcurrency: Infinity,
    configuration: { baseURL, fetch },
    clientOptions: forAnthropic(fetch),
  }),
}

/** @param {Session} session @param {import('./errors').Errors} errors @param {CallOptions} [own] */
function fetchFor(session, errors, own) {
  const retries = errors.isThrowRetried ? new RetryGuard() : undefined
  /** @type {typeof globalThis.fetch} */
  const fetch = async (input, init) => {
    const options = inScope(session, own)
    const request = { url: input instanceof Request ? input.url : String(input), init, options }
    retries?.check(request)
    try {
      return await fetchThrough(session, errors, options, input, init)
    } catch (error) {
      if (!(error instanceof ApiError)) throw error
      const answer = errors.answer(error, request.url)
      if (answer instanceof Response) return answer
      retries?.remember(request, answer)
      throw answer
    }
  }
  // Without it, `openai` fetches a data: URL to find the class.
  return Object.assign(fetch, { Response })
}

/** @param {Session} session @param {keyof SdkOptions} sdk @param {CallOptions} [options] */
function optionsFor(session, sdk, options) {
  if (!Object.hasOwn(SDKS, sdk)) throw new TypeError("optionsFor takes 'openai', 'anthropic', 'google', 'ai' or 'langchain'")
  checkCallOptions(options ?? {}, `optionsFor('${sdk}', { priority: 1 })`)
  return SDKS[sdk](fetchFor(session, sdk === 'ai' ? aiErrors : httpErrors, options && { ...options }))
}

exports.optionsFor = optionsFor
