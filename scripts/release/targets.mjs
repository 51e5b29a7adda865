// The platforms that get a package. The names are napi-rs's, and js/bridge/platform.js arrives at the same ones.

/** @type {Record<string, string>} */
export const RUST_TARGETS = {
  'linux-x64-gnu': 'x86_64-unknown-linux-gnu',
  'linux-x64-musl': 'x86_64-unknown-linux-musl',
  'linux-arm64-gnu': 'aarch64-unknown-linux-gnu',
  'linux-arm64-musl': 'aarch64-unknown-linux-musl',
  'darwin-x64': 'x86_64-apple-darwin',
  'darwin-arm64': 'aarch64-apple-darwin',
  'win32-x64-msvc': 'x86_64-pc-windows-msvc',
}

export const PLATFORMS = Object.keys(RUST_TARGETS)

/** Node 20's own floor: RHEL 8, Debian 10. */
export const GLIBC = '2.28'
