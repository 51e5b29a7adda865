'use strict'
const { ProtectedClient } = require('./js/client')
const { errorHandler } = require('./js/error-handler')
const { ApiError, RetryExhaustedError } = require('./js/errors')
const { RateLimitMonitor } = require('./js/monitor')
const { GlobalRequestQueue } = require('./js/queue')
const { SafeRetryHandler } = require('./js/retry-handler')

module.exports = {
  ApiError,
  GlobalRequestQueue,
  ProtectedClient,
  RateLimitMonitor,
  RetryExhaustedError,
  SafeRetryHandler,
  errorHandler,
}
