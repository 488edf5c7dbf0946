#!/bin/sh
# usage: tools/cargo.sh ARGUMENT...
# Runs the provisioned Cargo in rust/, with the compiler that builds the rest. What it compiles stays in the user's cache.
set -eu
tools=$(cd "$(dirname "$0")" && pwd)
rust=$("$tools/provision.sh" rust)
toolchain=$("$tools/provision.sh" build)
export PATH="$rust/bin:$PATH" CC="$toolchain/bin/gcc" CXX="$toolchain/bin/g++"
# USearch asks for -ffast-math, and glibc's headers would then have it call libmvec, which is not carried.
export CFLAGS=-U__FAST_MATH__ CXXFLAGS=-U__FAST_MATH__
export AR="$toolchain/bin/$(uname -m)-conda-linux-gnu-ar"
export CARGO_TARGET_DIR="${rust%/env/*}/cargo" CARGO_BUILD_JOBS="$("$tools/jobs.sh")"
export RUSTFLAGS="-C linker=$CC --remap-path-prefix=${CARGO_HOME:-$HOME/.cargo}=cargo"
cd "$tools/../rust" && exec cargo "$@"
