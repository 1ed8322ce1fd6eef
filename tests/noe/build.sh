#!/usr/bin/env bash
# Builds the stand-in libnoe in each version's ABI. Usage: build.sh FOLDER
set -euo pipefail
# The Arm machine has no compiler, and takes what CMake cross-built.
[[ -z ${NPU_BUILT_TESTS:-} ]] || exec cp "$NPU_BUILT_TESTS"/noe/libnoe-*.so "$1"
for version in 0.5 0.6 3.1; do
  "${CC:-cc}" -std=c99 -shared -fPIC -Wall -Wextra -Werror -D_GNU_SOURCE -DNOE_VERSION="${version/./}" \
    "$(dirname "$0")"/*.c -lm -o "$1/libnoe-$version.so"
done
