// The storms: what the providers do, what load arrives, and what llm-breakwater must reach. Times are in milliseconds.
import { servedInSlots } from './slots.mjs'

/** @import { Behaviour } from '../../js/testing/index.js' */

/**
 * @typedef {{ rate: number, latency: number }} Scale Factors for all rates and counts, and for all latencies.
 * @typedef {{ perSecond: number, seconds: number, from?: number }} Arrivals
 *
 * @typedef {object} Storm
 * @property {string} about
 * @property {Behaviour[]} providers
 * @property {boolean} [isPooledBatch] The providers are one pool, and `load.atOnce` is a batch.
 * @property {{ from: number, to?: number, reply: Behaviour['outage'] }} [outage] Of the first provider.
 * @property {{ at: number } & Behaviour} [change] Of the first provider.
 * @property {{ atOnce?: number, steady?: Arrivals, urgent?: Arrivals, tokens?: number[] }} load
 * @property {import('../lib/clients.mjs').Settings['options']} [options] All that a client is told besides addresses.
 * @property {number} [idealMs] The soonest that the limits allow the last answer.
 * @property {number} [mostAnswers] All that the limits allow while calls arrive. Given, not every call can be answered.
 * @property {Record<string, number>} max
 * @property {Record<string, number>} [min] Besides answering every call.
 */

/**
 * @param {Scale} scale
 * @returns {Record<string, Storm>}
 */
export function storms(scale) {
  /** @param {number} count */
  const n = (count) => Math.ceil(count * scale.rate)
  /** @param {number} time */
  const ms = (time) => Math.ceil(time * scale.latency)
  /** @type {(behaviour?: Behaviour) => Behaviour} */
  const provider = (behaviour) => ({ latency: ms(200), refusalDelay: ms(20), ...behaviour })
  /** @type {(perSecond: number, seconds: number) => Arrivals} */
  const arrivals = (perSecond, seconds) => ({ perSecond: perSecond * scale.rate, seconds })
  const perSecond = { rpm: n(6000), burst: n(100) }
  /** @type {[number, number]} */
  const varied = [ms(200), ms(800)]
  const unannounced = { burst: n(50), headers: false }
  const regions = [100, 60, 30].map((limit) => provider({ limits: { rpm: n(60 * limit), burst: n(limit), headers: false } }))

  return {
    headroom: {
      about: 'A rush that the limit has room for',
      providers: [provider({ limits: { rpm: n(6000) }, latency: ms(1000) })],
      load: { atOnce: n(500) },
      idealMs: ms(1000),
      max: { overIdeal: 1.75, rateLimitedPct: 0 },
    },
    burst: {
      about: 'A rush of ten times what the provider takes in a second, with limit headers and Retry-After',
      providers: [provider({ limits: { ...perSecond, retryAfter: true } })],
      load: { atOnce: n(1000) },
      idealMs: 9000 + ms(200),
      max: { overIdeal: 1.1, rateLimitedPct: 4 },
    },
    blind: {
      about: 'That rush, where bare 429s are the only sign of the limit',
      providers: [provider({ limits: { ...perSecond, headers: false } })],
      load: { atOnce: n(1000) },
      idealMs: 9000 + ms(200),
      max: { overIdeal: 1.1, rateLimitedPct: 7 },
    },
    far: {
      about: 'That rush, at a distant provider whose 429s are slow to come back',
      providers: [provider({ limits: perSecond, latency: ms(800), refusalDelay: ms(250) })],
      load: { atOnce: n(1000) },
      idealMs: 9000 + ms(800),
      max: { overIdeal: 1.1, rateLimitedPct: 25 },
    },
    rise: {
      about: 'A hidden limit quadruples in the middle of a rush',
      providers: [provider({ limits: { ...unannounced, rpm: n(3000) } })],
      change: { at: 4000, limits: { ...unannounced, rpm: n(12_000) } },
      load: { atOnce: n(1500) },
      idealMs: 10_250 + ms(200),
      max: { overIdeal: 1.2, rateLimitedPct: 4.5 },
    },
    windows: {
      about: 'A hidden limit that resets every 2 s',
      providers: [provider({ limits: { window: { ms: 2000, requests: n(200) } } })],
      load: { atOnce: n(1200) },
      idealMs: 10_000 + ms(200),
      max: { overIdeal: 1.25, rateLimitedPct: 8 },
    },
    stray: {
      about: 'Every 50th request gets a 429 that no limit explains',
      providers: [provider({ outage: { status: 429, every: 50 } })],
      load: { steady: arrivals(200, 8) },
      max: { p90Ms: 230, p99Ms: 300 },
    },
    tokens: {
      about: 'Prompts of mixed sizes, with few tokens left in the minute',
      providers: [provider({ limits: { rpm: n(100_000), tpm: n(3_000_000), tokensLeft: n(100_000) } })],
      load: { atOnce: n(400), tokens: [100, 400, 1500, 4000] },
      idealMs: 10_000 + ms(200),
      max: { overIdeal: 1.1, rateLimitedPct: 6 },
    },
    concurrency: {
      about: 'A hidden cap on requests in flight',
      providers: [provider({ limits: { maxConcurrent: n(40) }, latency: ms(400) })],
      load: { atOnce: n(1000) },
      idealMs: Math.ceil(n(1000) / n(40)) * ms(400),
      max: { overIdeal: 1.1, rateLimitedPct: 4 },
    },
    priority: {
      about: 'A few urgent calls during a long backlog',
      providers: [provider({ limits: perSecond })],
      load: { atOnce: n(800), urgent: { ...arrivals(10, 4), from: 1000 } },
      max: { urgentP99Ms: 400 },
    },
    blip: {
      about: '3 s of 503s, with no other provider',
      providers: [provider()],
      outage: { from: 2000, to: 5000, reply: 503 },
      load: { steady: arrivals(100, 8) },
      max: { faulted: 450, p99Ms: 6000 },
    },
    spill: {
      about: 'Steady load of 2.5 times what the preferred provider takes',
      providers: [provider({ limits: perSecond }), provider()],
      load: { steady: arrivals(250, 12) },
      max: { p99Ms: 400, rateLimitedPct: 1 },
      min: { firstServed: 1200 },
    },
    outage: {
      about: '5 s of 503s from the preferred provider',
      providers: [provider(), provider()],
      outage: { from: 2000, to: 7000, reply: 503 },
      load: { steady: arrivals(100, 14) },
      max: { p99Ms: 300, faulted: 13, backAfterMs: 4000 },
    },
    flaky: {
      about: 'The preferred provider fails every tenth request, and is still worth using',
      providers: [provider({ latency: [ms(500), ms(2000)], outage: { status: 500, every: 10 } }), provider()],
      load: { steady: arrivals(100, 10) },
      max: { p99Ms: 2100 },
      min: { firstServed: 880 },
    },
    hang: {
      about: '6 s of silence from the preferred provider',
      providers: [provider(), provider()],
      outage: { from: 3000, to: 9000, reply: { fault: 'hang' } },
      load: { steady: arrivals(100, 12) },
      options: { timeout: ms(2000), hedge: true },
      max: { p99Ms: 700 },
    },
    tail: {
      about: 'Every 33rd answer is 15 times as slow',
      providers: [provider({ reply: ({ number }) => (number % 33 ? undefined : { delay: ms(3000) }) })],
      load: { steady: arrivals(100, 15) },
      options: { hedge: true },
      max: { p99Ms: 600, sentPerCall: 1.06 },
    },
    overload: {
      about: 'Twice the limit for 20 s, and each call has 5 s: the rest should hear at once, and cost nothing',
      providers: [provider({ limits: { rpm: n(3000), burst: n(50) }, latency: [ms(500), ms(2000)] })],
      load: { steady: arrivals(100, 20) },
      options: { deadline: ms(5000) },
      mostAnswers: n(1050),
      max: { abandonedPct: 2, refusalP50Ms: 250 },
      min: { ofPossiblePct: 100 },
    },
    silent: {
      about: 'The preferred provider falls silent for good, and no timeout or hedge is set',
      providers: [provider({ latency: varied }), provider({ latency: varied })],
      outage: { from: 4000, reply: { fault: 'hang' } },
      load: { steady: arrivals(30, 16) },
      max: { p99Ms: 7000 },
    },
    longAnswers: {
      about: "The preferred provider's answers grow to 12 s, which is no reason to pay twice",
      providers: [provider({ latency: varied }), provider({ latency: varied })],
      change: {
        at: 4000,
        reply: ({ body }) => ((body?.max_tokens ?? body?.max_completion_tokens) ? undefined : { delay: ms(12_000) }),
      },
      load: { steady: arrivals(30, 12) },
      max: { sentPerCall: 1.03 },
      min: { firstServed: 340 },
    },
    regions: {
      about: 'A batch over three regions that take 100, 60 and 30 calls a second, and do not say so',
      providers: regions,
      isPooledBatch: true,
      load: { atOnce: n(3040) },
      // Each takes one second's worth at once.
      idealMs: 15_000 + ms(200),
      max: { overIdeal: 1.1 },
    },
    regionDown: {
      about: 'That batch, where the largest region goes down for good after 8 s',
      providers: regions,
      isPooledBatch: true,
      outage: { from: 8000, reply: 503 },
      load: { atOnce: n(3040) },
      // 1,710 are taken by then, and the other 1,330 at 90 a second.
      idealMs: 22_778 + ms(200),
      max: { overIdeal: 1.1 },
    },
    selfHosted: {
      about: 'A server that works on 16 requests at a time, and lets the rest wait until they time out',
      providers: [provider({ reply: servedInSlots(n(16), varied) })],
      load: { atOnce: n(600), urgent: { ...arrivals(2, 8), from: 8000 } },
      options: { timeout: ms(4000) },
      idealMs: ms(19_500),
      max: { overIdeal: 1.15, urgentP99Ms: 2000 },
    },
  }
}
