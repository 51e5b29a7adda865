// Asks the server for its state each second and shows it. Names are only ever set as text.
const REFRESH = 1000
const PATIENCE = 4000

/** @type {Record<string, [Tone, string]>} */
const BADGES = {
  closed: ['good', 'Circuit closed'],
  halfOpen: ['warn', 'Half-open, down'],
  open: ['bad', 'Circuit open'],
  healthy: ['good', 'Healthy'],
  degraded: ['warn', 'Degraded'],
  unhealthy: ['bad', 'Unhealthy'],
  unknown: ['idle', 'Not called yet'],
}

/** @param {string} selector @param {ParentNode} [within] */
const find = (selector, within = document) => /** @type {HTMLElement} */ (within.querySelector(selector))

/** @param {string} tag @param {object} properties @param {(Node | string)[]} children */
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties)
  made.append(...children)
  return made
}

/** @param {HTMLElement} target @param {Tone | false} [tone] */
function toned(target, tone) {
  if (tone) target.dataset.tone = tone
  return target
}

/**
 * Leaves alone what has not changed, so that text can be selected and is not read out again.
 * @param {Element} parent @param {(Node | string)[]} children
 */
function fill(parent, ...children) {
  const next = /** @type {Element} */ (parent.cloneNode())
  next.append(...children)
  if (!next.isEqualNode(parent)) parent.replaceChildren(...next.childNodes)
}

/** @param {Element} list @param {Figure[]} figures */
function showFigures(list, figures) {
  const items = figures.map(([name, value, note, tone]) => {
    const description = element('dd', {}, value, element('small', {}, note))
    return toned(element('div', {}, element('dt', {}, name), description), tone)
  })
  fill(list, ...items)
}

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
    const [[tone, circuit], [healthTone, health]] = [BADGES[provider.state], BADGES[provider.health]]
    toned(this.#card, tone)
    const since = snapshot.history.downSince[index] ?? provider.since
    fill(toned(find('.circuit', this.#card), tone), `${circuit} since ${clock(since)}`)
    fill(toned(find('.health', this.#card), healthTone), health)
    showFigures(find('.figures', this.#card), providerFigures(provider, columns, seconds))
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

/** @param {Snapshot} snapshot */
function showEvents({ history, status }) {
  const items = history.events.toReversed().sort((a, b) => b.last - a.last).map((line) => {
    const [tone, text] = describeEvent(line, status.providers)
    const repeats = element('small', {}, line.count > 1 ? `×${count(line.count)}` : '')
    return toned(element('li', {}, element('time', {}, clock(line.last)), element('span', {}, text), repeats), tone)
  })
  fill(find('#events'), ...items)
}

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
  showFigures(find('#totals'), totalFigures(snapshot, seconds))
  showEvents(snapshot)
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
    const stale = latest ? ` What you see is from ${clock(latest.now)}.` : ''
    return showVerdict('bad', 'Lost the server', `${loaded}${stale} Trying again every second.`)
  }
  latest = loaded
  showVerdict(...verdictOf(loaded))
  showLatest()
}

find('#span').addEventListener('change', showLatest)
matchMedia('(prefers-color-scheme: dark)').addEventListener('change', showLatest)
void refresh()
