#!/bin/sh
# usage: tools/provision.sh NAME
# Installs the environment tools/env/NAME.yml into the user's cache, once, and prints its prefix.
set -euf

fail() {
  echo "provision: $*" >&2
  exit 1
}

has() { command -v "$1" >/dev/null; }

# For a machine with no conda tool: py-rattler is conda's solver and installer as a wheel.
install_with_rattler() {
  setup=$prefix.setup
  rm -rf "$setup"
  if python3 -m pip --version >/dev/null 2>&1; then
    python=python3
  elif python3 -m venv "$setup/venv" >/dev/null 2>&1; then
    python=$setup/venv/bin/python
  else
    echo "Found no installer. Put micromamba, mamba, conda, or a python3 with pip or venv on PATH."
    return 1
  fi
  PIP_REQUIRE_VIRTUALENV=false PIP_USER=false PIP_ROOT_USER_ACTION=ignore \
    "$python" -m pip install --quiet --only-binary :all: --target "$setup/packages" 'py-rattler<0.31' &&
    PYTHONPATH=$setup/packages "$python" "$tools/install_with_rattler.py" "$prefix" "$cache/packages" "$@" &&
    rm -rf "$setup"
}

install() {
  for tool in micromamba mamba conda; do
    if has $tool; then
      $tool create --yes --prefix "$prefix" --override-channels --channel conda-forge "$@"
      return
    fi
  done
  install_with_rattler "$@"
}

tools=$(dirname "$0")
file=$tools/env/${1-}.yml
[ -f "$file" ] || fail "there is no $file. Name an environment, such as build."

case $(uname -sm) in
  "Linux x86_64") platform=linux-64 ;;
  "Linux aarch64") platform=linux-aarch64 ;;
  *) fail "Bivy builds on Linux, on x86-64 or 64-bit Arm. This is $(uname -sm)." ;;
esac

cache=${BIVY_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/bivy}
mkdir -p "$cache/env" || fail "cannot write to $cache. Set BIVY_CACHE to another folder."
cache=$(CDPATH='' cd "$cache" && pwd)
case $cache in *[[:space:]]*) fail "the compiler cannot live in \"$cache\". Set BIVY_CACHE to a path without spaces." ;; esac

# The folder is named after its contents, so an edited file gets a new one and older checkouts keep theirs.
specs=$(sed "/# only for /{/# only for $platform\$/!d}" "$file" |
  sed -n "s/[[:space:]]*\(#.*\)\{0,1\}\$//; s/linux-64/$platform/; /^dependencies:/,\$ s/^ *- //p")
prefix=$cache/env/$1-$(echo "$platform $specs" | sha256sum | cut -c 1-8)

if [ ! -e "$prefix/.complete" ]; then
  has flock || fail "flock is not on PATH. Install util-linux."
  exec 9>"$prefix.lock"
  flock -n 9 || { echo "Waiting for another process that is installing $prefix" >&2 && flock 9; }
fi
if [ ! -e "$prefix/.complete" ]; then
  echo "Installing the $1 environment into $prefix. This happens once, and may take minutes." >&2
  rm -rf "$prefix" # what an interrupted run left
  IFS='
'
  # shellcheck disable=SC2086 # one argument a line
  install $specs </dev/null >"$prefix.log" 2>&1 || {
    tail -n 25 "$prefix.log" >&2
    fail "the installation failed. Its whole log is $prefix.log."
  }
  touch "$prefix/.complete"
fi
echo "$prefix"
