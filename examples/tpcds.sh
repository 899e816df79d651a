# Sourced by the examples. Builds the command, and defines `tpcds`.
# shellcheck shell=bash

source "$(dirname "${BASH_SOURCE[0]}")/../tools/setup.sh"
use_python
build build
data=$(mktemp -d)
trap 'rm -rf "$data"' EXIT
cubekv() { "$target/release/cubekv" --store "$data/store" "$@"; }

# Generates these tables in the scratch folder $data. Takes the scale factor, then their names.
tpcds() { tpcgen-cli tpcds parquet -s "$1" -o "$data" --tables "$2"; }
