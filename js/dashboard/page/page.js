// Asks the server for its state each second and shows it.
const REFRESH = 1000
const PATIENCE = 4000

/** @type {Record<Provider['state'], string>} */
const CIRCUITS = { closed: 'Circuit closed since', halfOpen: 'Circuit half-open, opened', open: 'Circuit open since' }

class ProviderCard {
  #card
  #plots

  /** @param {string} name */
  constructor(name) {
    this.name = name
    const { content } = /** @type {HTMLTemplateElement} */ (find('#provider'))
    this.#card = find('#providers').appendChild(document.importNode(find('section', content), true))
    find('h2', this.#card).textContent = name
    this.#plots = PROVIDER_PLOTS.map((kind) => new Plot(find('.plots', this.#card), kind))
  }

  /** @param {Snapshot} snapshot @param {number} index @param {number} seconds */
  show(snapshot, index, seconds) {
    const [provider, columns] = [snapshot.status.providers[index], snapshot.history.providers[index]]
    const { tone, badge } = conditionOf(snapshot, index)
    toned(this.#card, tone)
    fill(toned(find('.condition', this.#card), tone), badge)
    const outages = snapshot.history.outages.filter((outage) => outage.provider === index && provider.state !== 'closed')
    const since = moment(Math.min(provider.since, ...outages.map((outage) => outage.since)), snapshot.now)
    fill(find('.circuit', this.#card), `${CIRCUITS[provider.state]} ${since}`)
    fill(find('.figures', this.#card), ...figureItems(providerFigures(provider, columns, seconds)))
    fill(find('.lanes', this.#card), ...laneTable(provider, columns, snapshot.now))
    for (const plot of this.#plots) plot.show(snapshot, columns, seconds)
  }

  remove() {
    for (const plot of this.#plots) plot.destroy()
    this.#card.remove()
  }
}

/** @type {ProviderCard[]} */
let cards = []
/** @type {Plot | undefined} */
let callsPlot
/** @type {Snapshot | undefined} */
let latest

function showLatest() {
  const snapshot = latest
  if (!snapshot) return
  const seconds = Number(/** @type {HTMLInputElement} */ (find('#span :checked')).value)
  const { providers } = snapshot.status
  find('main').hidden = false
  // The server may have come back with other providers.
  if (cards.length !== providers.length || cards.some(({ name }, index) => name !== providers[index].name)) {
    for (const card of cards) card.remove()
    cards = providers.map(({ name }) => new ProviderCard(name))
  }
  for (const [index, card] of cards.entries()) card.show(snapshot, index, seconds)
  callsPlot ??= new Plot(find('#calls'), CALLS_PLOT)
  callsPlot.show(snapshot, snapshot.history.calls, seconds)
  fill(find('#totals'), ...figureItems(totalFigures(snapshot, seconds)))
  fill(find('#panels'), ...panelSections(snapshot))
  fill(find('#events'), ...eventItems(snapshot))
  fill(find('#updated'), `Updated ${clock(snapshot.now)}`)
}

/** @param {Tone} tone @param {string} headline @param {string} detail */
function showVerdict(tone, headline, detail) {
  toned(find('#verdict'), tone)
  fill(find('#verdict strong'), headline)
  fill(find('#verdict span'), detail)
  document.title = `${headline} · llm-breakwater`
}

/** @returns {Promise<Snapshot | string>} The data, or why there is none. */
async function load() {
  try {
    // Not a relative address: fetch refuses one that inherits a user and password from the page's.
    const address = location.origin + location.pathname + find('#script').dataset.source
    const response = await fetch(address, { signal: AbortSignal.timeout(PATIENCE) })
    if (!response.ok) return `It answers ${response.status}.`
    const isData = response.headers.get('content-type')?.startsWith('application/json')
    const snapshot = isData ? await response.json() : undefined
    return snapshot?.history ? snapshot : 'It sends something else; you may have to sign in again.'
  } catch {
    return 'It does not answer.'
  }
}

async function refresh() {
  const loaded = await load()
  setTimeout(refresh, REFRESH)
  document.body.classList.toggle('lost', typeof loaded === 'string')
  if (typeof loaded === 'string') {
    const stale = latest ? ` What you see is from ${moment(latest.now, Date.now())}.` : ''
    return showVerdict('bad', 'Lost the server', `${loaded}${stale} Trying again every second.`)
  }
  latest = loaded
  try {
    showVerdict(...verdictOf(loaded))
    showLatest()
  } catch (error) {
    // Left open through an upgrade, the page would go on showing its last good news.
    document.body.classList.add('lost')
    showVerdict('bad', 'Reload this page', 'It cannot read what the server sends, which may have been upgraded.')
    throw error
  }
}

find('#span').addEventListener('change', showLatest)
matchMedia('(prefers-color-scheme: dark)').addEventListener('change', showLatest)
void refresh()
