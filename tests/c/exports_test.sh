#!/usr/bin/env bash
# What a built library exports and needs. Usage: exports_test.sh HEADER LIBRARY
set -euo pipefail

# Exactly what the header declares, under a symbol version, and the worker's entry point.
diff <({ grep -oP '^NPU_API .*?\K\bnpu_\w+(?=\()' "$1" && echo npu_worker_main@@NPU_PRIVATE; } | sort) \
  <(nm -D --defined-only "$2" | awk '$2 != "A" { print $3 }' |
    sed '/@@/!s/$/ (no version)/; s/@@NPU_[0-9.]*$//' | sort)

# It stays loaded, and needs only the C and C++ runtimes, and zlib.
dynamic=$(readelf -d "$2")
[[ $dynamic == *NODELETE* ]]
if grep NEEDED <<<"$dynamic" | grep -vE '\[(lib(z|c|m|stdc\+\+|gcc_s|pthread|dl)\.|ld-linux)'; then
  exit 1
fi
