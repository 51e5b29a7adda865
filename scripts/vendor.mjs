// Copies uPlot, with its licence, into the dashboard: the package has no runtime dependency. Run it after an upgrade.
import { readFileSync, writeFileSync } from 'node:fs'

/** @param {string} path */
const read = (path) => readFileSync(new URL(`../node_modules/uplot/${path}`, import.meta.url), 'utf8')

const notice = `/*! uPlot ${JSON.parse(read('package.json')).version}, copied by scripts/vendor.mjs\n\n${read('LICENSE').trim()}\n*/\n`

for (const [from, to] of Object.entries({ 'uPlot.iife.min.js': 'uplot.js', 'uPlot.min.css': 'uplot.css' })) {
  writeFileSync(new URL(`../js/dashboard/page/vendor/${to}`, import.meta.url), notice + read(`dist/${from}`))
}
