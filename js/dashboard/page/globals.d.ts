// The page's scripts are served as one, after uPlot, and share these. The data is what src/engine/status.rs writes.
type Provider = import('../../../index.js').ProviderStatus & { reason?: string }
type Lane = Provider['lanes'][number]
type WaitReason = import('../../../index.js').WaitReason | 'promptCache'
type Tone = 'good' | 'warn' | 'bad' | 'idle'
type Columns = Record<string, (number | null)[] | undefined>
type Figure = [name: string, value: string, note: string, tone?: Tone | false]

interface Row {
  /** The first one names the row. */
  cells: string[]
  tone?: Tone | false
}

interface Panel {
  title: string
  /** Nothing hides the panel. */
  contentOf(snapshot: Snapshot): Node[]
}

interface Condition {
  tone: Tone
  badge: string
  /** For the top of the page, after "is" or "are". */
  trouble?: string
  /** Where the trouble is with some of the provider's models only. */
  models?: string[]
}

interface EventLine {
  name: string
  provider: number | null
  model: string | null
  to: number | null
  cause: string | null
  status: number | null
  waitedFor: WaitReason | null
  last: number
  count: number
}

interface Snapshot {
  now: number
  status: import('../../../index.js').Status & { redis?: { connected: boolean } }
  isShutDown?: true
  shouldAlert: boolean
  p95Latency: number
  history: {
    times: number[]
    calls: Columns
    providers: Columns[]
    events: EventLine[]
    outages: { provider: number; model: string | null; since: number }[]
    quietSince: (number | null)[]
  }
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
