import { ApiError, ProtectedClient } from 'llm-breakwater'
import { startMockProvider } from 'llm-breakwater/testing'
import call from './call.cjs'

await call({ ApiError, ProtectedClient }, { startMockProvider })
