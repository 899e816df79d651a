# Sourced by the scripts beside it. Installs what a build needs besides Rust, and defines `build`.
# shellcheck shell=bash

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/cubekv
target=${CARGO_TARGET_DIR:-$root/target}
# The version that the rocksdb crate in Cargo.lock binds.
rocksdb_version=11.8.1

say() { echo "cubekv: $*" >&2; }

has() { command -v "$1" >/dev/null; }

as_root() { if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi; }

has_libclang() {
  [ -n "${LIBCLANG_PATH:-}" ] || [ "$(uname)" = Darwin ] ||
    compgen -G '/usr/lib/llvm-*/lib/libclang.so' >/dev/null || compgen -G '/usr/lib*/libclang.so' >/dev/null
}

# Takes the Debian packages, then the Fedora ones.
install_packages() {
  if has apt-get; then
    say "installing $1 with apt-get"
    as_root apt-get update -qq >&2
    # shellcheck disable=SC2086
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $1 >&2
  elif has dnf; then
    say "installing $2 with dnf"
    # shellcheck disable=SC2086
    as_root dnf install -y -q $2 >&2
  else
    say "install your system's equivalent of $1, then run this again"
    exit 1
  fi
}

use_prebuilt_rocksdb() {
  local prefix=$cache/rocksdb-$rocksdb_version conda
  conda=$(type -P micromamba mamba conda | head -n 1) || true
  if [ ! -d "$prefix/include/rocksdb" ] && [ -n "$conda" ]; then
    say "installing conda-forge's RocksDB $rocksdb_version into $prefix"
    "$conda" create -y -q -p "$prefix" --override-channels -c conda-forge "rocksdb=$rocksdb_version" >&2 ||
      rm -rf "$prefix"
  fi
  if [ -d "$prefix/include/rocksdb" ]; then export ROCKSDB_LIB_DIR=$prefix/lib; fi
}

# Puts a Python first on the PATH that has the packages of tools/requirements.txt, and of
# tools/requirements-$1.txt if there is an argument.
use_python() {
  local env=$cache/python wanted
  for wanted in requirements.txt ${1:+"requirements-$1.txt"}; do
    cmp -s "$root/tools/$wanted" "$env/$wanted" && continue
    say "installing the Python packages of tools/$wanted into $env"
    python3 -c 'import ensurepip' 2>/dev/null || install_packages python3-venv python3
    python3 -m venv "$env"
    "$env/bin/pip" install --quiet --disable-pip-version-check -r "$root/tools/$wanted" >&2
    cp "$root/tools/$wanted" "$env/$wanted"
  done
  export PATH=$env/bin:$PATH
}

use_java() { has javac || install_packages default-jdk-headless java-latest-openjdk-devel; }

# Puts PostgreSQL's server and pgbench on the PATH, where Debian does not.
use_postgresql() {
  has initdb || compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null ||
    install_packages postgresql "postgresql-server postgresql-contrib"
  has initdb || PATH=$(printf '%s\n' /usr/lib/postgresql/*/bin/initdb | sort -V | tail -n 1 | xargs dirname):$PATH
}

# Finds the programs that tests/clients runs against the server. CHROMIUM and POSTGRESQL_JAR name others.
use_clients() {
  has psql || install_packages postgresql-client postgresql
  use_java
  { has openssl && has ps; } || install_packages "openssl procps" "openssl procps-ng"
  [ -n "${CHROMIUM:-}" ] || has chromium || has chromium-browser || install_packages chromium chromium
  export CHROMIUM=${CHROMIUM:-$(type -P chromium chromium-browser | head -n 1)}
  jar() { find /usr/share/java -maxdepth 1 -name postgresql.jar -o -name postgresql-jdbc.jar 2>/dev/null | head -n 1; }
  [ -n "${POSTGRESQL_JAR:-$(jar)}" ] || install_packages libpostgresql-jdbc-java postgresql-jdbc
  export POSTGRESQL_JAR=${POSTGRESQL_JAR:-$(jar)}
}

# Runs a cargo command in the one profile that running, testing and benchmarking share.
build() { cargo "$1" --manifest-path "$root/Cargo.toml" --locked --profile release "${@:2}"; }

if ! has_libclang || ! has c++; then install_packages "libclang-dev g++" "clang-devel gcc-c++"; fi
[ -n "${ROCKSDB_LIB_DIR:-}" ] || use_prebuilt_rocksdb
if [ ! -d "$target/release" ]; then
  say "the first build compiles DataFusion, which takes 23 to 35 minutes on two cores"
  [ -n "${ROCKSDB_LIB_DIR:-}" ] || say "it also compiles RocksDB; with micromamba or conda on the PATH it need not"
fi
