// The build that this process measures: this checkout's, or the one that `--against` names.
import { join } from 'node:path'
import { pathToFileURL } from 'node:url'

let entry = new URL('../../index.mjs', import.meta.url)

/** @param {string} directory Its addon must be built. */
export function useCheckout(directory) {
  entry = pathToFileURL(join(directory, 'index.mjs'))
}

/** @returns {Promise<typeof import('../../index.mjs')>} */
export const loadSubject = () => import(entry.href)
