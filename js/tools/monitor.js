'use strict'
const native = require('../bridge/binding')
const { checked } = require('../client/errors')
const { optionsJson } = require('../bridge/serialize')

/** @import { PrometheusOptions } from '../../index.js' */

class RateLimitMonitor {
  #native

  /** @param {unknown} [shared] A client's own counts. */
  constructor(shared) {
    this.#native = shared instanceof native.Monitor ? shared : new native.Monitor()
  }

  /** @param {number} duration @param {boolean} success @param {number} [statusCode] */
  recordRequest(duration, success, statusCode) {
    checked(() => this.#native.recordRequest(duration, success, statusCode))
  }

  recordCircuitBreakerOpen() {
    this.#native.recordCircuitOpen()
  }

  /** @param {number} percentile */
  calculatePercentile(percentile) {
    return checked(() => this.#native.percentile(percentile))
  }

  /** @returns {import('../../index.js').Report} */
  getReport() {
    return reportFrom(JSON.parse(this.#native.report()))
  }

  shouldAlert() {
    return this.#native.shouldAlert()
  }

  /** @param {PrometheusOptions} [options] */
  toPrometheus(options) {
    return checked(() => native.toPrometheus([this.#native], [optionsJson(options)]))
  }

  /** @param {Iterable<PrometheusOptions & { monitor: RateLimitMonitor }>} entries */
  static toPrometheus(entries) {
    const all = Symbol.iterator in Object(entries) ? [...entries] : undefined
    if (!all?.every((entry) => entry?.monitor instanceof RateLimitMonitor && Object.hasOwn(entry, 'monitor'))) {
      throw new TypeError('RateLimitMonitor.toPrometheus takes [{ monitor: client.monitor, labels }, ...]')
    }
    const monitors = all.map(({ monitor }) => monitor.#native)
    const options = all.map(({ monitor: _monitor, ...rest }) => optionsJson(rest))
    return checked(() => native.toPrometheus(monitors, options))
  }
}

/** @param {any} report */
function reportFrom(report) {
  return { ...report, lastRateLimitTime: report.lastRateLimitTime && new Date(report.lastRateLimitTime) }
}

/** @param {import('../bridge/native').Client} client */
function monitorOf(client) {
  return new RateLimitMonitor(client.monitor())
}

exports.RateLimitMonitor = RateLimitMonitor
exports.monitorOf = monitorOf
