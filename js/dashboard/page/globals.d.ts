// The page's scripts are served as one, after uPlot, and share these. The data is what src/engine/dashboard.rs writes.
type Provider = import('../../../index.js').ProviderStatus
type Tone = 'good' | 'warn' | 'bad' | 'idle'
type Columns = Record<string, (number | null)[] | undefined>
type Figure = [name: string, value: string, note: string, tone?: Tone | false]

interface EventLine {
  name: string
  provider: number | null
  to: number | null
  cause: string | null
  status: number | null
  last: number
  count: number
}

interface Snapshot {
  now: number
  status: import('../../../index.js').Status
  shouldAlert: boolean
  p95Latency: number
  history: { times: number[]; calls: Columns; providers: Columns[]; events: EventLine[]; downSince: (number | null)[] }
}

interface Series {
  column: string
  label: string
  /** A CSS variable. */
  colour: string
  look: 'solid' | 'striped' | 'barred' | 'shade' | 'line' | 'dashed'
}

interface PlotKind {
  title: string
  series: Series[]
  format(value: number): string
}
