// Checks the docs: every JavaScript and TypeScript sample against the package's types, and every relative link,
// which must also work in the installed package.
import { spawnSync } from 'node:child_process'
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { dirname, join, sep } from 'node:path'
import { fileURLToPath } from 'node:url'

const ROOT = fileURLToPath(new URL('..', import.meta.url))
/** Inside the package, so that a sample can import it by its name. */
const SCRATCH = join(ROOT, 'target', 'doc-samples')
const FENCE = /^([ \t]*)```(\w*).*\n([^]*?)^\1```/gm
const LINK = /\]\(<?([^\s)>]+)|^\[[^\]]+\]: +(\S+)|\b(?:src|href)="([^"]+)"/gm
/** @type {Record<string, string>} */
const EXTENSIONS = { js: 'js', javascript: 'js', mjs: 'js', cjs: 'js', ts: 'ts', typescript: 'ts' }
/** Not installed: what a reader is leaving behind, and the SDKs whose types __test__/sdks checks. */
const UNTYPED_PACKAGES = [
  'axios',
  'opossum',
  '@anthropic-ai/sdk',
  '@google/genai',
  '@azure/identity',
  '@aws/bedrock-token-generator',
  'google-auth-library',
]
/** A parameter without a type, which plain JavaScript has no place for. */
const UNTYPED_PARAMETER = /js\(\d+,\d+\): error TS70(06|31):/

/** @param {string} page */
const read = (page) => readFileSync(join(ROOT, page), 'utf8').replaceAll('\r\n', '\n')
/** @param {string} text @param {number} index */
const lineAt = (text, index) => text.slice(0, index).split('\n').length
/** Keeps the line numbers. @param {string} page */
const proseOf = (page) => read(page).replace(FENCE, (block) => block.replace(/.+/g, ''))

/** As GitHub makes them. @param {string} page */
function anchorsOf(page) {
  /** @type {Set<string>} */
  const anchors = new Set()
  for (const [, heading] of proseOf(page).matchAll(/^#+ +(.*)/gm)) {
    const words = heading.replace(/\]\(.*?\)/g, '').trim().toLowerCase()
    const slug = words.replace(/[^\p{L}\p{N} _-]/gu, '').replaceAll(' ', '-')
    let anchor = slug
    for (let repeat = 1; anchors.has(anchor); repeat++) anchor = `${slug}-${repeat}`
    anchors.add(anchor)
  }
  return anchors
}

/** npm adds the first two by itself. @type {string[]} */
const SHIPPED = ['README.md', 'LICENSE', ...JSON.parse(read('package.json')).files]
/** @param {string} file */
const isShipped = (file) => SHIPPED.some((path) => `${file.replaceAll(sep, '/')}/`.startsWith(`${path}/`))

/** @param {string} page @returns {string[]} */
function brokenLinks(page) {
  const prose = proseOf(page).replace(/`.*?`/g, '')
  return [...prose.matchAll(LINK)].flatMap((match) => {
    const link = match[1] ?? match[2] ?? match[3]
    if (/^\w+:/.test(link)) return []
    const [path, anchor] = link.split('#').map(decodeURIComponent)
    const target = path ? join(dirname(page), path) : page
    const place = `${page}:${lineAt(prose, match.index)}`
    if (!existsSync(join(ROOT, target))) return `${place}: no such file: ${link}`
    if (!isShipped(target)) return `${place}: not among the files of package.json: ${link}`
    if (anchor && target.endsWith('.md') && !anchorsOf(target).has(anchor)) return `${place}: no such heading: ${link}`
    return []
  })
}

/** Each becomes a module in a folder named as its page, on the lines that it has there. @param {string} page */
function writeSamples(page) {
  const text = read(page)
  const samples = [...text.matchAll(FENCE)].filter(([, , language]) => Object.hasOwn(EXTENSIONS, language))
  mkdirSync(join(SCRATCH, page), { recursive: true })
  for (const { 2: language, 3: code, index } of samples) {
    const line = lineAt(text, index)
    const system = /\brequire\(/.test(code) && !/^import /m.test(code) ? 'c' : 'm'
    writeFileSync(join(SCRATCH, page, `${line}.${system}${EXTENSIONS[language]}`), '\n'.repeat(line) + code)
  }
  return samples.length
}

/** @returns {string[]} */
function typeErrors() {
  const config = {
    extends: join(ROOT, 'tsconfig.json'),
    // `npm run typecheck` checks the declarations themselves.
    compilerOptions: { skipLibCheck: true, moduleDetection: 'force' },
    include: ['**/*', join(ROOT, 'docs', 'samples.d.ts')],
  }
  writeFileSync(join(SCRATCH, 'tsconfig.json'), JSON.stringify(config))
  writeFileSync(join(SCRATCH, 'untyped.d.ts'), UNTYPED_PACKAGES.map((name) => `declare module '${name}'\n`).join(''))
  const tsc = join(ROOT, 'node_modules', 'typescript', 'bin', 'tsc')
  const { status, stdout, stderr } = spawnSync(process.execPath, [tsc, '--pretty', 'false'], {
    cwd: SCRATCH,
    encoding: 'utf8',
  })
  if (status !== 0 && !stdout) throw new Error(`tsc did not run: ${stderr}`)
  const errors = stdout.split(/\r?\n(?! )/).filter((error) => error && !UNTYPED_PARAMETER.test(error))
  return errors.map((error) => error.replace(/\/\d+\.\w+\((\d+),\d+\)/, ':$1'))
}

const docs = readdirSync(join(ROOT, 'docs')).flatMap((name) => (name.endsWith('.md') ? `docs/${name}` : []))
const pages = process.argv.length > 2 ? process.argv.slice(2) : ['README.md', 'examples/README.md', 'bench/README.md', ...docs]
rmSync(SCRATCH, { recursive: true, force: true })
const samples = pages.map(writeSamples).reduce((sum, count) => sum + count)
const problems = [...pages.flatMap(brokenLinks), ...typeErrors()]
for (const problem of problems) console.error(problem)
console.log(`${pages.length} pages, ${samples} samples, ${problems.length} problems`)
process.exitCode = problems.length > 0 ? 1 : 0
