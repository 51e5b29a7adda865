// Installs the package as users do, outside the checkout, and calls it.
// Usage: npm run test:install -- [--quick] [--release]
//   --quick    only what needs no other tool, and no build
//   --release  the tarballs in release/, instead of packing the checkout's own binary
import assert from 'node:assert/strict'
import { cpSync, existsSync, readFileSync, readdirSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { describe, test } from 'node:test'
import { pathToFileURL } from 'node:url'
import { parseArgs } from 'node:util'
import { binaryName, root, thisPlatform } from '../../scripts/napi.mjs'
import { cache, fromCondaForge, fromNpm } from '../../scripts/tools.mjs'
import { startRegistry } from './registry.mjs'
import { newApp, run, tarballsToTest, workshop } from './workshop.mjs'

const NPM_TOOLS = ['@arethetypeswrong/cli@0.18', 'esbuild@0.25', 'pnpm@10', 'publint@0.3']
const RUNTIMES = {
  'Node 20': { conda: 'nodejs=20', program: 'node' },
  'Node 22': { conda: 'nodejs=22', program: 'node' },
  'Node 24': { conda: 'nodejs=24', program: 'node' },
  Bun: { conda: 'bun', program: 'bun', install: 'add llm-breakwater' },
  Deno: {
    conda: 'deno',
    program: 'deno',
    install: 'add npm:llm-breakwater',
    args: 'run --no-prompt --allow-ffi --allow-read --allow-env --allow-net',
  },
}
const ADVICE_FOR_BUNDLES = /^Error: [^\n]*serverExternalPackages[^\n]*mark it external.*--external:llm-breakwater/ms

const { quick, release } = parseArgs({ options: { quick: { type: 'boolean' }, release: { type: 'boolean' } } }).values
const tarballs = await tarballsToTest(release)
const readJson = (...path) => JSON.parse(readFileSync(join(...path), 'utf8'))
const { version } = readJson(root, 'package.json')
const platformPackage = `llm-breakwater-${thisPlatform}`
const tarball = (name) => `"${join(tarballs, `${name}-${version}.tgz`)}"`
const registry = { npm_config_registry: await startRegistry(tarballs), npm_config_cache: join(workshop, 'npm-cache') }

async function installed(command, env = registry) {
  const app = newApp()
  await run(app, command, env)
  return app
}

function copyOf(original) {
  const copy = newApp()
  cpSync(original, copy, { recursive: true })
  return copy
}

const answers = async (app, command, env) => assert.equal(await run(app, command, env), 'answered')

async function answersBothWays(app, runtime = 'node', env = {}) {
  for (const script of ['required.cjs', 'imported.mjs']) await answers(app, `${runtime} ${script}`, env)
}

const app = await installed('npm install --ignore-scripts llm-breakwater')

describe('installed by npm, with no Rust and no scripts', { concurrency: 2 }, () => {
  test("it brings this platform's package alone, and has no binary or script of its own", async () => {
    const packages = readdirSync(join(app, 'node_modules')).filter((name) => !name.startsWith('.'))
    assert.deepEqual(packages, ['llm-breakwater', platformPackage])
    const main = join(app, 'node_modules', 'llm-breakwater')
    assert.ok(!readdirSync(main, { recursive: true }).some((file) => file.endsWith('.node')))
    assert.equal(readJson(main, 'package.json').scripts, undefined)
    await assert.rejects(run(app, 'cargo --version'))
  })

  test('the links of its README and docs lead to files that it has', () => {
    const main = join(app, 'node_modules', 'llm-breakwater')
    const pages = ['README.md', ...readdirSync(join(main, 'docs')).map((name) => join('docs', name))]
    for (const page of pages.filter((page) => page.endsWith('.md'))) {
      for (const [, link] of readFileSync(join(main, page), 'utf8').matchAll(/\]\(([\w./-]+\.\w+)[#)]/g)) {
        assert.ok(existsSync(join(main, page, '..', link)), `${page} links to ${link}`)
      }
    }
  })

  test('it answers through require and import', () => answersBothWays(app))

  test('it answers from an Express handler', () => answers(app, 'node server.mjs'))

  for (const [module, moduleResolution, files] of [
    ['node16', 'node16', ['typed.cts', 'typed.mts']],
    ['esnext', 'bundler', ['typed.ts']],
  ]) {
    test(`its types pass strict TypeScript under ${moduleResolution}`, async () => {
      for (const file of files) if (file !== 'typed.ts') cpSync(join(app, 'typed.ts'), join(app, file))
      const compilerOptions = {
        strict: true,
        noEmit: true,
        module,
        moduleResolution,
        target: 'es2022',
        types: ['node'],
      }
      writeFileSync(join(app, `${module}.json`), JSON.stringify({ compilerOptions, files }))
      await run(app, `node "${join(root, 'node_modules/typescript/bin/tsc')}" --project ${module}.json`)
    })
  }

  test('without the platform package, the error names it and the cure', async () => {
    const broken = await installed('npm install --omit=optional llm-breakwater')
    const advice = new RegExp(`${platformPackage}.*npm/cli/issues/4828.*delete node_modules and the lock file`, 's')
    await assert.rejects(run(broken, 'node required.cjs'), advice)
  })

  test("with another version's binary, the error names both versions", async () => {
    const broken = copyOf(app)
    const folder = join(broken, 'node_modules', platformPackage)
    writeFileSync(
      join(folder, 'package.json'),
      JSON.stringify({ ...readJson(folder, 'package.json'), version: '0.0.1' }),
    )
    await assert.rejects(run(broken, 'node required.cjs'), new RegExp(`${version} found ${platformPackage} 0.0.1`))
  })

  test('under a file name that a bundler made up, the error leads with keeping it external', async () => {
    const bundled = copyOf(app)
    const bridge = join(bundled, 'node_modules/llm-breakwater/js/bridge')
    cpSync(join(bridge, 'binding.js'), join(bridge, 'chunk-1.js'))
    await assert.rejects(run(bridge, 'node chunk-1.js'), ADVICE_FOR_BUNDLES)
  })

  test('with a damaged binary, the error names the file', async () => {
    const broken = copyOf(app)
    writeFileSync(join(broken, 'node_modules', platformPackage, binaryName(thisPlatform)), 'not a library')
    await assert.rejects(run(broken, 'node required.cjs'), /could not load .*\.node.*install again/s)
  })
})

describe('installed from files', { concurrency: 2 }, () => {
  test('the two tarballs of a release answer, after `npm ci` too', async () => {
    const both = `${tarball('llm-breakwater')} ${tarball(platformPackage)}`
    await answers(await installed(`npm install --ignore-scripts ${both} && npm ci`), 'node server.mjs')
  })

  test('the tarball from `npm pack` holds its binary, and answers', { skip: release }, async () => {
    await run(root, `npm pack --pack-destination "${workshop}"`)
    await answers(
      await installed(`npm install "${join(workshop, `llm-breakwater-${version}.tgz`)}"`),
      'node server.mjs',
    )
  })

  test('`npm install` in a checkout builds nothing, and one with no binary says how to build it', async () => {
    const checkout = newApp()
    for (const path of ['index.js', 'js', 'scripts'])
      cpSync(join(root, path), join(checkout, path), { recursive: true })
    const manifest = { ...readJson(root, 'package.json'), devDependencies: undefined }
    writeFileSync(join(checkout, 'package.json'), JSON.stringify(manifest))
    await run(checkout, 'npm install', registry)
    await assert.rejects(run(checkout, 'node index.js'), new RegExp(`no binary .*${process.arch}.*npm run build`))
  })
})

if (!quick) {
  const tools = fromNpm('npm-tools', NPM_TOOLS)
  const tool = (name) => `"${join(tools, name)}"`
  const runtimes = Object.entries(RUNTIMES).map(([name, runtime]) => {
    return { name, ...runtime, folder: fromCondaForge(runtime.conda.replace('=', '-'), [runtime.conda]) }
  })

  describe('with other tools', { concurrency: 2 }, () => {
    test("installed from a git URL, the checkout's last commit builds itself and answers", async () => {
      const commit = await run(root, 'git rev-parse HEAD')
      // What is tested is the install, so the build is unoptimised and its dependencies are kept between runs.
      const cargo = {
        PATH: process.env.PATH,
        CARGO_TARGET_DIR: join(cache, 'git-install'),
        CARGO_PROFILE_RELEASE_LTO: 'off',
        CARGO_PROFILE_RELEASE_OPT_LEVEL: '0',
        CARGO_PROFILE_RELEASE_CODEGEN_UNITS: '16',
      }
      await answersBothWays(await installed(`npm install --prefer-offline git+${pathToFileURL(root)}#${commit}`, cargo))
    })

    test('installed by pnpm, it answers', async () => {
      const folders = `--store-dir "${join(workshop, 'store')}" --cache-dir "${join(workshop, 'pnpm-cache')}"`
      await answersBothWays(await installed(`${tool('pnpm')} add --ignore-scripts ${folders} llm-breakwater`))
    })

    for (const { name, program, install, args = '', folder } of runtimes) {
      test(`it answers on ${name}`, { skip: !folder && 'needs micromamba' }, async () => {
        const runtime = `"${join(folder, program)}"`
        const env = {
          ...registry,
          NPM_CONFIG_REGISTRY: registry.npm_config_registry,
          BUN_INSTALL_CACHE_DIR: join(workshop, 'bun'),
          DENO_DIR: join(workshop, 'deno'),
          DENO_NO_UPDATE_CHECK: '1',
          DO_NOT_TRACK: '1',
        }
        await answersBothWays(install ? await installed(`${runtime} ${install}`, env) : app, `${runtime} ${args}`, env)
      })
    }

    test('an app bundled by esbuild answers, with the package external', async () => {
      for (const [entry, format] of Object.entries({ 'required.cjs': 'cjs', 'imported.mjs': 'esm' })) {
        const external = '--external:llm-breakwater --external:./call.cjs'
        const options = `--bundle --platform=node --format=${format} ${external}`
        await run(app, `${tool('esbuild')} ${entry} ${options} --outfile=bundled-${entry}`)
        await answers(app, `node bundled-${entry}`)
      }
    })

    test('bundled whole and moved away from its binary, the error says to keep it external', async () => {
      const elsewhere = newApp()
      await run(
        app,
        `${tool('esbuild')} required.cjs --bundle --platform=node --outfile="${join(elsewhere, 'app.cjs')}"`,
      )
      await assert.rejects(
        run(elsewhere, 'node app.cjs'),
        ADVICE_FOR_BUNDLES,
      )
    })

    test('publint finds nothing', () => run(app, `${tool('publint')} --strict ${tarball('llm-breakwater')}`))

    test('attw finds nothing', () => run(app, `${tool('attw')} --profile node16 ${tarball('llm-breakwater')}`))
  })
}
