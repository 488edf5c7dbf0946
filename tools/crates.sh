#!/bin/sh
# usage: tools/crates.sh
# Builds the libraries of rust/, and puts them and their licences where an installed Bivy has them, in build/.
set -eu
tools/cargo.sh build --release --quiet
mkdir -p build/lib/bivy/deps build/lib/bivy/licences/crates
cp --remove-destination "$(tools/provision.sh rust)"/../../cargo/release/libbivy_*.so build/lib/bivy/deps

licences=build/lib/bivy/licences/crates
tools/cargo.sh tree --quiet --edges normal,no-proc-macro --prefix none --no-dedupe --format '{p} {l}' |
  grep -v -e '^bivy_' -e '^$' | sort -u >$licences/README
while read -r name version _; do
  for text in "${CARGO_HOME:-$HOME/.cargo}"/registry/src/*/"$name-${version#v}"/[Ll][Ii][Cc][Ee][Nn]*; do
    [ ! -f "$text" ] || install -D -m 644 -t "$licences/$name" "$text"
  done
done <$licences/README
