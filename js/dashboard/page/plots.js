// Draws columns of samples with uPlot: counts as stacked bars, times and limits as lines.
/* exported Plot, CALLS_PLOT, PROVIDER_PLOTS */

const BARS = 60
const HEIGHT = 132

/** @type {PlotKind} */
const CALLS_PLOT = {
  title: 'Calls/s',
  format: count,
  series: [
    { column: 'answered', label: 'provider', colour: '--answered', look: 'solid' },
    { column: 'stoodIn', label: 'cache, fallback', colour: '--limited', look: 'striped' },
    { column: 'failed', label: 'error', colour: '--failed', look: 'barred' },
    { column: 'turnedAway', label: 'turned away', colour: '--failed', look: 'striped' },
    { column: 'aborted', label: 'cancelled', colour: '--muted', look: 'striped' },
    { column: 'invalid', label: 'invalid', colour: '--muted', look: 'barred' },
  ],
}

/** @type {PlotKind[]} */
const PROVIDER_PLOTS = [
  {
    title: 'Requests/s',
    format: count,
    series: [
      { column: 'answered', label: 'answered', colour: '--answered', look: 'solid' },
      { column: 'rateLimited', label: '429', colour: '--limited', look: 'striped' },
      { column: 'failed', label: 'error', colour: '--failed', look: 'barred' },
      { column: 'invalid', label: 'invalid', colour: '--muted', look: 'barred' },
      { column: 'limit', label: 'limit', colour: '--text', look: 'dashed' },
      { column: 'down', label: 'down', colour: '--shade', look: 'shade' },
    ],
  },
  {
    title: 'Calls',
    format: count,
    series: [
      { column: 'inFlight', label: 'in flight', colour: '--answered', look: 'solid' },
      { column: 'queued', label: 'in queue', colour: '--limited', look: 'striped' },
    ],
  },
  {
    title: 'Time',
    format: duration,
    series: [
      { column: 'latency', label: 'latency', colour: '--answered', look: 'line' },
      { column: 'wait', label: 'in queue', colour: '--text', look: 'dashed' },
    ],
  },
]

/** @param {string} variable */
const colourOf = (variable) => getComputedStyle(document.body).getPropertyValue(variable)

/** @param {Series} series */
const isBar = ({ look }) => look === 'solid' || look === 'striped' || look === 'barred'

/** @param {Series} series @param {CanvasRenderingContext2D} target */
function fillOf({ colour, look }, target) {
  if (look !== 'striped' && look !== 'barred') return colourOf(colour)
  const size = Math.round(5 * devicePixelRatio)
  const tile = Object.assign(document.createElement('canvas'), { width: size, height: size })
  const pen = /** @type {CanvasRenderingContext2D} */ (tile.getContext('2d'))
  pen.fillStyle = colourOf(colour)
  pen.fillRect(0, 0, size, size)
  pen.strokeStyle = colourOf('--card')
  pen.lineWidth = devicePixelRatio * 1.2
  const stripes = [0, size, 2 * size].map((x) => `M${x + size} ${-size}l${-3 * size} ${3 * size}`).join('')
  pen.stroke(new Path2D(look === 'striped' ? stripes : `M0 ${size / 2}h${size}`))
  return target.createPattern(tile, 'repeat') ?? colourOf(colour)
}

/** @param {Series} series @returns {import('uplot').Series} */
function styleOf(series) {
  const stroke = () => colourOf(series.colour)
  if (series.look === 'line') return { stroke, width: 2, points: { show: true, size: 3, width: 0, fill: stroke } }
  if (series.look === 'dashed') {
    return { stroke, width: 1.5, dash: [5 * devicePixelRatio, 3 * devicePixelRatio], points: { show: false } }
  }
  const isShade = series.look === 'shade'
  const paths = uPlot.paths.bars?.({ size: [isShade ? 1 : 0.85, Infinity] })
  const scale = isShade ? 'shade' : 'y'
  return { paths, scale, width: 0, fill: ({ ctx }) => fillOf(series, ctx), points: { show: false } }
}

/**
 * The mean of the samples in each step. Steps are tied to the clock, so that a bar keeps its height as it moves left.
 * @param {number[]} times @param {(number | null)[]} values @param {number[]} starts @param {number} step
 */
function inSteps(times, values, starts, step) {
  /** @type {number[][]} */
  const steps = starts.map(() => [])
  // Counted back from the latest, so that a late timer does not put two samples in one second and none in the next.
  const latest = (times.at(-1) ?? 0) / 1000
  for (const [index, value] of values.entries()) {
    const second = Math.floor(latest) - Math.round(latest - times[index] / 1000)
    if (value !== null) steps[Math.floor((second - starts[0]) / step)]?.push(value)
  }
  return steps.map((all) => (all.length > 0 ? all.reduce((a, b) => a + b) / all.length : null))
}

class Plot {
  #kind
  #plot
  /** Back to front: the shade, the bars from the top of their stack down, the lines. */
  #layers
  #readout = element('div', { className: 'readout', hidden: true })
  /** As they are, not stacked. @type {Map<Series, (number | null)[]>} */
  #values = new Map()
  /** The legend, in the order of the series. */
  #keys

  /** @param {Element} parent @param {PlotKind} kind */
  constructor(parent, kind) {
    const { title, series, format } = (this.#kind = kind)
    this.#keys = series.map(({ label, look, colour }) => {
      const swatch = element('i', { className: look })
      swatch.style.setProperty('--colour', `var(${colour})`)
      return element('span', {}, swatch, label)
    })
    const canvas = element('div', { className: 'canvas', role: 'img', ariaLabel: `${title} over time` })
    parent.append(element('figure', {}, element('figcaption', {}, element('b', {}, title), ...this.#keys), canvas))
    const shades = series.filter(({ look }) => look === 'shade')
    this.#layers = [...new Set([...shades, ...series.filter(isBar).reverse(), ...series])]

    const font = '11px system-ui, sans-serif'
    const axis = { stroke: () => colourOf('--muted'), font, ticks: { show: false }, gap: 4 }
    /** @type {import('uplot').Options} */
    const options = {
      width: canvas.clientWidth,
      height: HEIGHT,
      padding: [10, 4, 0, 0],
      legend: { show: false },
      cursor: { y: false, points: { show: false }, drag: { x: false, y: false } },
      scales: { y: { range: (_plot, _least, most) => [0, (most || 1) * 1.1] }, shade: { range: [0, 1] } },
      series: [{}, ...this.#layers.map(styleOf)],
      axes: [
        { ...axis, size: 20, space: 64, incrs: [10, 15, 30, 60, 120, 300], grid: { show: false }, values: this.#times },
        {
          ...axis,
          size: format === duration ? 48 : 40,
          space: 26,
          grid: { stroke: () => colourOf('--rule'), width: 1 },
          values: (_plot, ticks) => ticks.map((tick) => (tick ? format(tick) : 0)),
        },
      ],
      hooks: { setCursor: [(plot) => this.#showReadout(plot)] },
    }
    this.#plot = new uPlot(options, [[]], canvas)
    this.#plot.over.append(this.#readout)
    new ResizeObserver(() => this.#plot.setSize({ width: canvas.clientWidth, height: HEIGHT })).observe(canvas)
  }

  /** @param {Snapshot} snapshot @param {Columns} columns @param {number} seconds */
  show({ now, history: { times } }, columns, seconds) {
    const step = seconds / BARS
    const last = Math.floor((times.at(-1) ?? now) / 1000 / step)
    const starts = Array.from({ length: BARS }, (_, index) => (last - BARS + 1 + index) * step)
    const stack = starts.map(() => 0)
    const drawn = new Map()
    for (const series of this.#kind.series) {
      const values = inSteps(times, columns[series.column] ?? [], starts, step)
      this.#values.set(series, values)
      if (series.look === 'shade') drawn.set(series, values.map((value) => (value ? 1 : null)))
      else if (isBar(series)) drawn.set(series, values.map((value, index) => (value ? (stack[index] += value) : null)))
      else drawn.set(series, values)
    }
    // A limit far above the traffic would flatten the bars; the figures above still give it.
    const ceiling = 4 * Math.max(...stack) || Infinity
    const lines = this.#kind.series.filter((series) => series.look === 'dashed')
    const inView = (/** @type {number} */ value) => (value > ceiling ? null : value)
    for (const line of lines) drawn.set(line, drawn.get(line).map(inView))
    for (const [index, series] of this.#kind.series.entries()) {
      this.#keys[index].hidden = index > 0 && drawn.get(series).every((/** @type {number | null} */ it) => it === null)
    }
    this.#plot.setData([starts, ...this.#layers.map((series) => drawn.get(series))])
  }

  destroy() {
    this.#plot.destroy()
  }

  /** Leaves out a label that the edge would cut. @param {import('uplot')} plot @param {number[]} ticks */
  #times(plot, ticks) {
    return ticks.map((tick) => (plot.valToPos(tick, 'x') < plot.over.clientWidth - 22 ? clock(tick * 1000) : null))
  }

  /** @param {import('uplot')} plot */
  #showReadout({ cursor: { idx: index, left = 0 }, data, over }) {
    this.#readout.hidden = index == null
    if (index == null) return
    const lines = [...this.#values].flatMap(([{ label, look }, values]) => {
      const value = values[index]
      return look === 'shade' ? (value ? label : []) : value === null ? [] : `${label} ${this.#kind.format(value)}`
    })
    this.#readout.textContent = [clock(data[0][index] * 1000), ...lines].join('\n')
    Object.assign(this.#readout.style, left > over.clientWidth / 2 ? { left: 0, right: '' } : { left: '', right: 0 })
  }
}
