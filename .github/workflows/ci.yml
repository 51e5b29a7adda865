# Tests every push. A tag such as v1.2.3 also publishes the very tarballs that were tested.
name: CI

on:
  push:
    branches: [main]
    tags: ['v*']
  pull_request:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 24
      - run: sudo apt-get update && sudo apt-get install -y redis-server
      - run: npm ci
      - run: cargo fmt --all --check && cargo clippy --workspace --no-default-features --all-targets -- -D warnings
      - run: npm run lint && npm run typecheck && npm run check:docs
      - run: npm test
      - run: npm run test:sdks
      - run: npm run soak -- --minutes 0.25

  build:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { platform: linux-x64-gnu, target: x86_64-unknown-linux-gnu, os: ubuntu-24.04 }
          - { platform: linux-x64-musl, target: x86_64-unknown-linux-musl, os: ubuntu-24.04 }
          - { platform: linux-arm64-gnu, target: aarch64-unknown-linux-gnu, os: ubuntu-24.04 }
          - { platform: linux-arm64-musl, target: aarch64-unknown-linux-musl, os: ubuntu-24.04 }
          - { platform: darwin-x64, target: x86_64-apple-darwin, os: macos-15 }
          - { platform: darwin-arm64, target: aarch64-apple-darwin, os: macos-15 }
          - { platform: win32-x64-msvc, target: x86_64-pc-windows-msvc, os: windows-2022 }
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 24
      - run: rustup target add ${{ matrix.target }}
      - run: npm run release:pack -- ${{ matrix.platform }}
      - uses: actions/upload-artifact@v4
        with:
          name: binary-${{ matrix.platform }}
          path: release/binaries/*.node
          if-no-files-found: error

  pack:
    needs: build
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 24
      - uses: actions/download-artifact@v4
        with:
          pattern: binary-*
          merge-multiple: true
          path: release/binaries
      - run: npm run release:pack -- --binaries release/binaries
      - uses: actions/upload-artifact@v4
        with:
          name: tarballs
          path: release/*.tgz

  install:
    needs: pack
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15-intel, macos-15, windows-2022]
        node: [20, 22, 24]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: ${{ matrix.node }}
      - uses: actions/download-artifact@v4
        with:
          name: tarballs
          path: release
      - run: npm run test:install -- --release --quick

  # musl, and the oldest glibc that is promised.
  install-in-container:
    needs: pack
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm]
        image: ['node:22-alpine', 'node:20-buster']
    runs-on: ${{ matrix.os }}
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          name: tarballs
          path: release
      - run: docker run --rm -v "$PWD:/src" -w /src ${{ matrix.image }} npm run test:install -- --release --quick

  install-with-other-tools:
    needs: pack
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 24
      - uses: mamba-org/setup-micromamba@v2
      - uses: actions/download-artifact@v4
        with:
          name: tarballs
          path: release
      - run: npm run test:install -- --release

  next:
    needs: pack
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 24
      - uses: actions/download-artifact@v4
        with:
          name: tarballs
          path: release
      - run: npm run test:next -- --release

  publish:
    if: startsWith(github.ref, 'refs/tags/v')
    needs: [test, install, install-in-container, install-with-other-tools, next]
    runs-on: ubuntu-24.04
    environment: npm
    steps:
      - uses: actions/setup-node@v4
        with:
          node-version: 24
          registry-url: https://registry.npmjs.org
      - uses: actions/download-artifact@v4
        with:
          name: tarballs
      # The main package goes last, so that nobody can install it before its binaries exist. A second run skips what
      # the first published.
      - name: Publish
        env:
          NODE_AUTH_TOKEN: ${{ secrets.NPM_TOKEN }}
        run: |
          version="${GITHUB_REF_NAME#v}"
          main="llm-breakwater-$version.tgz"
          test -f "$main" || { echo "The tag does not match package.json's version"; exit 1; }
          if [[ "$version" == *-* ]]; then tag=next; else tag=latest; fi
          for tarball in llm-breakwater-{linux,darwin,win32}-*.tgz "$main"; do
            if [ -z "$(npm view "${tarball%"-$version.tgz"}@$version" version 2>/dev/null)" ]; then
              npm publish "./$tarball" --access public --tag "$tag"
            fi
          done
