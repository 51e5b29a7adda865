'use strict'
const { ProtectedClient } = require('./js/client/client')
const { errorHandler } = require('./js/client/error-handler')
const { ApiError, RetryExhaustedError } = require('./js/client/errors')
const { RateLimitMonitor } = require('./js/tools/monitor')
const { GlobalRequestQueue } = require('./js/tools/queue')
const { SafeRetryHandler } = require('./js/tools/retry-handler')

module.exports = {
  ApiError,
  GlobalRequestQueue,
  ProtectedClient,
  RateLimitMonitor,
  RetryExhaustedError,
  SafeRetryHandler,
  errorHandler,
}
