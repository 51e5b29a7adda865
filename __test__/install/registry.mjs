// Serves a folder of tarballs as an npm registry, so that package managers choose the platform package as they would
// from the real one.
import { execFileSync } from 'node:child_process'
import { createHash } from 'node:crypto'
import { once } from 'node:events'
import { readFileSync, readdirSync } from 'node:fs'
import { createServer } from 'node:http'
import { join } from 'node:path'

export async function startRegistry(folder) {
  const pages = new Map()
  const server = createServer((req, res) => res.writeHead(pages.has(req.url) ? 200 : 404).end(pages.get(req.url)))
  await once(server.listen(0, '127.0.0.1').unref(), 'listening')
  const url = `http://127.0.0.1:${server.address().port}`

  for (const file of readdirSync(folder).filter((file) => file.endsWith('.tgz'))) {
    const bytes = readFileSync(join(folder, file))
    const manifest = JSON.parse(execFileSync('tar', ['-xzOf', file, 'package/package.json'], { cwd: folder }))
    const { name, version } = manifest
    const integrity = `sha512-${createHash('sha512').update(bytes).digest('base64')}`
    const versions = { [version]: { ...manifest, dist: { tarball: `${url}/${file}`, integrity } } }
    pages.set(`/${file}`, bytes)
    pages.set(`/${name}`, JSON.stringify({ name, versions, 'dist-tags': { latest: version } }))
  }
  return url
}
