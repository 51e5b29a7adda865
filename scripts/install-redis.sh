#!/bin/sh
# Installs redis-server and redis-cli for the tests, unless they are there: Debian's, else conda-forge's.
# It prints the directory that holds them:  PATH="$(scripts/install-redis.sh):$PATH"
set -eu

is_installed() { command -v redis-server >/dev/null && command -v redis-cli >/dev/null; }

from_debian() {
  command -v apt-get >/dev/null || return 1
  sudo=$([ "$(id -u)" = 0 ] || echo 'sudo -n')
  $sudo apt-get update -qq && $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y redis-server
}

if ! is_installed && ! from_debian >&2; then
  prefix="$(cd "$(dirname "$0")/.." && pwd)/target/redis"
  [ -x "$prefix/bin/redis-server" ] || micromamba create -q -y -p "$prefix" -c conda-forge redis-server >&2
  PATH="$prefix/bin:$PATH"
fi
is_installed
dirname "$(command -v redis-server)"
