#!/bin/sh
# Installs the environment tools/env/NAME.yml into the user's cache, once, and prints its prefix.
set -eu
file=$(dirname "$0")/env/$1.yml
cache=${BIVY_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/bivy}
prefix=$cache/env/$1
[ -e "$prefix/.complete" ] || { micromamba create -y -q -p "$prefix" -f "$file" >&2 && touch "$prefix/.complete"; }
echo "$prefix"
