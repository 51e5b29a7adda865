// Builds the addon for this machine. Usage: node scripts/build.mjs [--profile quick]
import { parseArgs } from 'node:util'
import { compile } from './cargo.mjs'

const { values } = parseArgs({ options: { profile: { type: 'string', default: 'release' } } })
compile(['--profile', values.profile])
