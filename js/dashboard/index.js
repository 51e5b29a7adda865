'use strict'
// Serves the live page. Its parts differ only in their query, so it needs to know nothing of its mount path, and
// nothing in it is inline, so it also passes a proxy's `default-src 'self'`.
const { readFileSync } = require('node:fs')
const { join } = require('node:path')

/**
 * @import { IncomingMessage, ServerResponse } from 'node:http'
 * @import { Session } from '../client/session'
 */

const POLICY = [
  "default-src 'none'",
  ...['script', 'style', 'img', 'connect'].map((kind) => `${kind}-src 'self'`),
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'self'",
].join('; ')

/** @param {string[]} names */
const read = (...names) => names.map((name) => readFileSync(join(__dirname, 'page', name), 'utf8')).join('\n')

const PAGE = read('page.html')
const PARTS = ['text', 'dom', 'history', 'conditions', 'verdict', 'figures', 'lanes', 'events', 'panels', 'plots', 'page']
const SCRIPT = read('vendor/uplot.js', ...PARTS.map((part) => `${part}.js`))
const READ_ONLY = { type: 'text/plain', body: 'This page is read-only.' }
const FILES = new Map([
  ['script', { type: 'text/javascript', body: SCRIPT }],
  ['style', { type: 'text/css', body: read('vendor/uplot.css', 'page.css') }],
  ['icon', { type: 'image/svg+xml', body: read('icon.svg') }],
])

/** The rest of the query is kept, as it may hold the app's own token. @param {URLSearchParams} query */
function pageFor(query) {
  return PAGE.replaceAll(/\?llm-part=(\w+)/g, (_, part) => {
    query.set('llm-part', part)
    return `?${String(query).replaceAll('&', '&amp;')}`
  })
}

/** @param {ServerResponse} res @param {number} status @param {{ type: string, body: string }} content */
function send(res, status, { type, body }) {
  res.writeHead(status, {
    'Content-Type': `${type}; charset=utf-8`,
    'Content-Length': Buffer.byteLength(body),
    'Content-Security-Policy': POLICY,
    'Cache-Control': 'no-store',
    'X-Content-Type-Options': 'nosniff',
    Allow: 'GET, HEAD',
  })
  res.end(body)
}

/** The engine hears of a shutdown only when the last call has ended. @param {Session} session */
function dataOf({ native, isShutDown }) {
  const json = native.snapshot()
  return isShutDown ? JSON.stringify({ ...JSON.parse(json), isShutDown }) : json
}

/**
 * @param {Session} session
 * @returns {(req: IncomingMessage, res: ServerResponse) => void}
 */
function dashboardOf(session) {
  session.native.keepHistory()
  return ({ method, url = '' }, res) => {
    if (method !== 'GET' && method !== 'HEAD') return send(res, 405, READ_ONLY)
    const query = new URLSearchParams(url.match(/\?.*/)?.[0])
    const part = query.get('llm-part') ?? ''
    if (part === 'data') return send(res, 200, { type: 'application/json', body: dataOf(session) })
    send(res, 200, FILES.get(part) ?? { type: 'text/html', body: pageFor(query) })
  }
}

exports.dashboardOf = dashboardOf
