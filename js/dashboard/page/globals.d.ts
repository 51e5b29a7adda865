// The page's scripts are served as one, after uPlot, and share these. The data is what src/engine/status.rs writes.
type Provider = import('../../../index.js').ProviderStatus
type Lane = Provider['lanes'][number]
type WaitReason = import('../../../index.js').WaitReason
type Tone = 'good' | 'warn' | 'bad' | 'idle'
type Columns = Record<string, (number | null)[] | undefined>
type Figure = [name: string, value: string, note: string, tone?: Tone | false]

interface Row {
  /** The first one names the row. */
  cells: string[]
  /** Under the name. */
  note?: string
  tone?: Tone | false
}

interface BudgetUse {
  period: 'hour' | 'day' | 'month'
  spent: number
  limit: number
}

interface Panel {
  title: string
  /** Nothing hides the panel. */
  contentOf(snapshot: Snapshot): Node[]
}

interface Condition {
  tone: Tone
  badge: string
  /** For the top of the page, after its name. It starts with "is" or "has". */
  trouble?: string
  /** Where the trouble is with some of the provider's models only. */
  models?: string[]
  isUntried?: true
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
  status: import('../../../index.js').Status
  isShutDown?: true
  alert: 'failures' | 'rateLimits' | null
  p95Latency: number
  budgets: (BudgetUse & { provider: string | null })[]
  tenants: { id: string; attempts: number; tokens: number; cost: number | null; budgets: BudgetUse[] }[]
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
