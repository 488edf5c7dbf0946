#!/bin/sh
# usage: tools/build.sh FOLDER TARGETS [CMAKE_OPTION...]
# Builds TARGETS in FOLDER with the provisioned toolchain. Run it from the root of the checkout.
set -eu
folder=$1 targets=$2
shift 2
prefix=$(tools/provision.sh build)

# An empty environment keeps out the user's CC, CXXFLAGS, CPATH, active conda environment and the like.
isolated() {
  env -i PATH="$prefix/bin:/usr/bin:/bin" TERM="${TERM:-dumb}" TMPDIR="${TMPDIR:-/tmp}" \
    CCACHE_DIR="${CCACHE_DIR:-${prefix%/env/*}/ccache}" CCACHE_BASEDIR="$(pwd -P)" CCACHE_NOHASHDIR=1 "$@"
}

# CMake would look for these only under their plain names, which a machine with no compiler lacks.
binutils=$prefix/bin/$(uname -m)-conda-linux-gnu
set -- -DCMAKE_AR="$binutils-ar" -DCMAKE_RANLIB="$binutils-ranlib" -DCMAKE_STRIP="$binutils-strip" \
  -DCMAKE_OBJDUMP="$binutils-objdump" "$@"
set -- -S "$(pwd -P)" -G Ninja -DCMAKE_PREFIX_PATH="$prefix" \
  -DCMAKE_C_COMPILER="$prefix/bin/gcc" -DCMAKE_CXX_COMPILER="$prefix/bin/g++" "$@"
if [ "$(cat "$folder/.configured" 2>/dev/null)" != "$*" ]; then
  rm -f "$folder/.configured"
  isolated cmake --fresh --log-level=WARNING -B "$folder" "$@"
  echo "$*" >"$folder/.configured"
fi
# shellcheck disable=SC2086 # several targets
isolated ninja -C "$folder" -j "$(tools/jobs.sh)" $targets
