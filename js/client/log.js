'use strict'
// Hands the engine's log lines to the user's logger.
const { callSafely } = require('./listeners')

/** @typedef {'info' | 'warn' | 'error'} Level */

/** @param {any} value */
const isLogger = (value) => ['info', 'warn', 'error'].every((level) => typeof value[level] === 'function')

/**
 * @param {import('../../index.js').ClientOptions['logger']} logger
 * @param {{ level: Level, message: string, fields: object }} line @param {import('./labels').Labels} [labels]
 */
function writeLog(logger, { level, message, fields }, labels) {
  const given = Object.fromEntries(Object.entries(fields).filter(([, value]) => value !== null))
  if (logger) callSafely('The logger', logger[level], logger, [{ ...given, ...labels }, message])
}

exports.isLogger = isLogger
exports.writeLog = writeLog
