'use strict'
// What a call's options say of it, echoed in its meta, errors and events.

/** @typedef {{ tag?: string, tenant?: string }} Labels */

/** @param {import('../../index.js').CallOptions} [options] @returns {Labels | undefined} */
function labelsOf(options) {
  if (options?.tag === undefined && options?.tenant === undefined) return undefined
  const { tag, tenant } = options
  /** @type {unknown} */
  const id = typeof tenant === 'object' ? tenant?.id : tenant
  const hasTenant = ['string', 'number', 'bigint'].includes(typeof id)
  return { ...(tag !== undefined && { tag }), ...(hasTenant && { tenant: String(id) }) }
}

exports.labelsOf = labelsOf
