// The side panels that only some clients have something for.
/* exported panelSections, isSpent */

/** A call reserves its highest possible cost, so a budget turns calls away before all of it is spent. */
const NEARLY_SPENT = 0.9

/** @type {Panel[]} */
const PANELS = [
  { title: 'Budgets', contentOf: budgetTable },
  { title: 'Heaviest tenants', contentOf: tenantTable },
]

/** @param {BudgetUse} budget */
const isSpent = ({ spent, limit }) => spent >= limit

/** @param {BudgetUse} budget */
const shareSpent = (budget) => (isSpent(budget) ? 1 : budget.spent / budget.limit)

/** @param {BudgetUse} budget @returns {Tone | false} */
const budgetTone = (budget) => (isSpent(budget) ? 'bad' : shareSpent(budget) >= NEARLY_SPENT && 'warn')

/** @param {BudgetUse} budget */
const spending = ({ spent, limit, period }) => `${money(spent)} of ${money(limit)} ${period === 'day' ? 'today' : `this ${period}`}`

/** @param {Snapshot} snapshot */
function budgetTable({ budgets }) {
  const rows = budgets.map((budget) => ({
    cells: [budget.provider ?? 'All calls', spending(budget)],
    tone: budgetTone(budget),
  }))
  return rows.length > 0 ? [table(['For', 'Spent (days are UTC)'], rows)] : []
}

/** @param {Snapshot} snapshot */
function tenantTable({ tenants }) {
  const hasCosts = tenants.some(({ cost }) => cost !== null)
  const rows = tenants.map(({ id, attempts, tokens, cost, budgets }) => {
    const [tightest] = budgets.toSorted((a, b) => shareSpent(b) - shareSpent(a))
    const costs = hasCosts ? [cost === null ? '–' : money(cost)] : []
    return {
      cells: [clipped(id), count(attempts), count(tokens), ...costs],
      note: tightest && spending(tightest),
      tone: tightest && budgetTone(tightest),
    }
  })
  const headings = ['Tenant', 'Requests', 'Tokens', ...(hasCosts ? ['Cost'] : [])]
  return rows.length > 0 ? [table(headings, rows), element('p', {}, 'In the last 5 to 10 minutes')] : []
}

/** @param {Snapshot} snapshot */
function panelSections(snapshot) {
  return PANELS.flatMap(({ title, contentOf }) => {
    const content = contentOf(snapshot)
    return content.length > 0 ? element('section', {}, element('h2', {}, title), ...content) : []
  })
}
