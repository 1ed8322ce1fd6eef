#!/bin/sh
# Builds the test delegate as the file that the argument names. One unit is the quickest to compile.
set -eu
# The Arm machine has no compiler, and takes what CMake cross-built.
[ -z "${NPU_BUILT_TESTS:-}" ] || exec cp "$NPU_BUILT_TESTS/delegate/libtest_delegate.so" "$1"
here=$(cd "$(dirname "$0")" && pwd)
printf '#include "%s"\n' "$here"/*.cc |
  "${CXX:-c++}" -std=c++20 -O1 -ffp-contract=off -fPIC -shared -I "$here/../../core" -x c++ - -o "$1"
