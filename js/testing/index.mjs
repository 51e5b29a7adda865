export { startMockProvider } from './index.js'
