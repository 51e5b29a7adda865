// Re-exported, so that `import` and `require` share one engine and one set of error classes.
export {
  ApiError,
  GlobalRequestQueue,
  ProtectedClient,
  RateLimitMonitor,
  RetryExhaustedError,
  SafeRetryHandler,
  default,
  errorHandler,
} from './index.js'
