// Other libraries for LLM calls, as clients. Each is installed outside the checkout when it first runs.
// ../../../docs/comparison.md gives the reasons for their settings.
import { startMockProvider } from '../../../js/testing/index.mjs'
import { hasRedis, startRedis } from '../../../scripts/redis-server.mjs'
import { aiRetry } from './ai-retry.mjs'
import { startPython } from './python.mjs'

/** @import { Client, Endpoint, Factory } from '../../lib/clients.mjs' */

/**
 * @typedef {object} Setup
 * @property {Endpoint[]} endpoints
 * @property {Endpoint} warmUp Takes one call from a throwaway client, so that the storm does not pay for loading code.
 * @property {number} retries After a 429.
 * @property {number} [deadline]
 * @property {number} [redisPort]
 */

/** So many that a burst is over before they run out. */
const RETRIES = 20
const LITELLM = ['litellm==1.116.0', 'openai==3.77.0', 'redis==5.3.1']
const INSPECT = ['inspect-ai==0.3.299', 'openai==3.77.0']

/**
 * @param {(setup: Setup) => Promise<Client>} start
 * @returns {Factory}
 */
function factory(start) {
  return async (endpoints, { options } = {}) => {
    const mock = await startMockProvider({ model: 'warm-up', apiKey: 'warm-up' })
    try {
      return await start({ endpoints, warmUp: mock.endpoint, retries: RETRIES, deadline: options?.deadline })
    } finally {
      await mock.close()
    }
  }
}

/** @param {Setup} setup */
const litellm = (setup) => startPython('litellm', LITELLM, 'litellm_router.py', setup)

/** @param {Setup} setup */
async function litellmWithQueue(setup) {
  if (!hasRedis()) throw new Error("LiteLLM's dynamic_queue needs redis-server, which is not on the PATH")
  const redis = await startRedis()
  const client = await litellm({ ...setup, redisPort: redis.port })
  return {
    ...client,
    async close() {
      await client.close()
      await redis.stop()
    },
  }
}

/** @type {Record<string, Factory>} */
export const alternatives = {
  litellm: factory(litellm),
  'litellm+queue': factory(litellmWithQueue),
  inspect: factory((setup) => startPython('inspect-ai', INSPECT, 'inspect_model.py', setup)),
  'ai-retry': factory(aiRetry),
}
