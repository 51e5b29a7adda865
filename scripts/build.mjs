// Builds the addon for this machine. Usage: node scripts/build.mjs [--profile quick]
import { parseArgs } from 'node:util'
import { build } from './napi.mjs'

const { values } = parseArgs({ options: { profile: { type: 'string', default: 'release' } } })
await build(values.profile)
