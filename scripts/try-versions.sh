#!/usr/bin/env bash
# Runs the script tests that touch TensorFlow's private names on each version: a number such as 2.12, or `tf-keras`.
# It needs micromamba.
set -euo pipefail
cd "$(dirname "$0")/.."

tools="${TENSORSTEP_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/tensorstep-ci}"
[ $# -gt 0 ] || set -- 2.10 2.11 2.12 2.13 2.14 2.15 2.16 2.17 2.18 2.19 tf-keras

# install VERSION PREFIX
install() {
  local create=(micromamba create --yes --quiet --prefix "$2" --channel conda-forge)
  case "$1" in
    tf-keras) "${create[@]}" 'tensorflow=2.19.*=cpu*' tf-keras ;;
    # These builds do not say that later versions of NumPy break them.
    2.10 | 2.11) "${create[@]}" "tensorflow=$1.*=cpu*" 'numpy<1.24' ;;
    2.1[2-6]) "${create[@]}" "tensorflow=$1.*=cpu*" 'numpy<2' ;;
    *) "${create[@]}" "tensorflow=$1.*=cpu*" ;;
  esac
}

status=0
for version in "$@"; do
  prefix="$tools/tensorflow-$version"
  if [ ! -d "$prefix" ] && ! install "$version" "$prefix"; then
    rm -rf "$prefix"
    echo "$version could not be installed"
    status=1
  elif env -u TENSORSTEP_PYTHON_TF215 -u TENSORSTEP_PYTHON_TF210 -u TENSORSTEP_REQUIRE_ALL \
    TENSORSTEP_PYTHON="$prefix/bin/python" TF_USE_LEGACY_KERAS="$([ "$version" = tf-keras ] && echo 1 || echo 0)" \
    npx vitest run test/engine/backends/script/harms.test.ts >"$prefix/tests.log" 2>&1; then
    echo "$version passes"
  else
    echo "$version fails: see $prefix/tests.log"
    status=1
  fi
done
exit "$status"
