#!/bin/sh
# usage: [WERROR=ON] tools/install.sh PREFIX [--with-python]
# Builds Bivy and lays it out under PREFIX. Run it from the root of the checkout.
set -eu
case $1 in "~/"*) set -- "$HOME/${1#??}" "${2-}" ;; esac # not every shell expands PREFIX=~/place
prefix=$(realpath -ms "$1")
toolchain=$(tools/provision.sh build)
install() {
  env -i PATH="$toolchain/bin:/usr/bin:/bin" DESTDIR="${DESTDIR-}" cmake --install build --prefix "$prefix" "$@"
}

tools/build.sh build "all ${2:+bivy_python}" -DBIVY_WERROR="${WERROR:-OFF}"
make --silent jar crates
install
[ -z "${2-}" ] || install --component python
