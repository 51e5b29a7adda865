// Every feature beside what a user would pick instead, on inputs that nothing was tuned to.
import { callCases } from './calls.mjs'
import { formatCases } from './formats.mjs'
import { toolCases } from './tools.mjs'

export const sweepCases = { ...callCases, ...formatCases, ...toolCases }
