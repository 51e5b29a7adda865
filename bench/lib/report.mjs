// Statistics, tables and the choice of what to run, for both benchmarks.

/** @typedef {Record<string, number>} Figures */

/**
 * Nearest rank.
 * @param {number[]} values
 * @param {number} percent
 */
export const percentile = (values, percent) =>
  values.toSorted((a, b) => a - b)[Math.ceil((percent / 100) * values.length) - 1]

/** @param {number[]} values */
export const median = (values) => percentile(values, 50)

/** @param {number | undefined} value */
export function format(value) {
  if (value === undefined || value === null) return '-'
  return value.toLocaleString(
    'en',
    Math.abs(value) < 100 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 0 },
  )
}

/**
 * Prints Markdown, to paste into the docs.
 * @param {string[][]} rows The first is the heading.
 */
export function printTable(rows) {
  const widths = rows[0].map((_, column) => Math.max(4, ...rows.map((row) => row[column].length)))
  const rule = widths.map((width, column) => '-'.repeat(width - 1) + (column ? ':' : '-'))
  for (const row of rows.toSpliced(1, 0, rule)) {
    console.log(`| ${row.map((cell, i) => (i ? cell.padStart(widths[i]) : cell.padEnd(widths[i]))).join(' | ')} |`)
  }
}

/**
 * @param {string} what
 * @param {number | undefined} value
 * @param {{ min?: number, max?: number }} bounds
 * @returns {boolean} Whether the target is met. A figure that is missing meets none.
 */
export function judge(what, value, { min = -Infinity, max = Infinity }) {
  const met = typeof value === 'number' && value >= min && value <= max
  const bound = max < Infinity ? `at most ${format(max)}` : `at least ${format(min)}`
  console.log(`${met ? 'met   ' : 'MISSED'} ${what}: ${format(value)} (${bound})`)
  return met
}

/**
 * @param {string} what
 * @param {string[] | undefined} names
 * @param {object} table
 * @returns {string[]} The names, or all of the table's if none is given.
 */
export function choose(what, names, table) {
  const unknown = names?.find((name) => !Object.hasOwn(table, name))
  if (unknown !== undefined) {
    console.error(`There is no ${what} "${unknown}". Choose from: ${Object.keys(table).join(', ')}`)
    process.exit(2)
  }
  return names?.length ? names : Object.keys(table)
}
