// Builds the addon when the package is installed from git or packed, unless it is built already.
// npm runs `prepare` for a git dependency, and pnpm and Yarn run `prepack`.
import { realpathSync } from 'node:fs'
import { build, isBuilt, root } from './napi.mjs'

const { npm_lifecycle_event: event, npm_config_local_prefix: project = process.env.INIT_CWD ?? root } = process.env
// `prepare` also runs after every `npm ci` in a checkout, which must stay quick and work without Rust.
const isOwnInstall = event === 'prepare' && realpathSync(project) === realpathSync(root)

if (!isOwnInstall && !isBuilt()) await build('release')
