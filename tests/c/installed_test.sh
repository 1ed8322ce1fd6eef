#!/usr/bin/env bash
# Installs the library, moves it, and builds the C example against it through CMake and pkg-config.
# Usage: installed_test.sh SOURCE_DIR BUILD_DIR
set -euxo pipefail
examples=$1/examples
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cmake --install "$2" --prefix "$scratch/first"
cd "$scratch"
mv first prefix
library=$(find "$PWD/prefix" -name libnpu.so.1)
libdir=$(dirname "$library")

classifies() {
  [[ $("$1" "$examples/digits.tflite" "$examples/digits/7.pgm") == *"7.pgm: 7 "* ]]
}

cmake -S "$examples" -B with-cmake -DCMAKE_PREFIX_PATH="$PWD/prefix"
cmake --build with-cmake
classifies with-cmake/classify

read -ra flags < <(PKG_CONFIG_PATH=$libdir/pkgconfig pkg-config --cflags --libs npu)
"${CC:-cc}" -std=c99 -pedantic -Wall -Wextra -Werror "$examples/classify.c" "${flags[@]}" -o classify
LD_LIBRARY_PATH=$libdir classifies ./classify

# The worker has moved with it.
[[ -x $libdir/npu-worker ]]

# It exports exactly what the header declares, under a symbol version.
diff <(grep -oP '^NPU_API .*?\K\bnpu_\w+(?=\()' prefix/include/npu.h | sort) \
  <(nm -D --defined-only "$library" | awk '$2 != "A" { print $3 }' | sed 's/$/ (no version)/; s/@@.*//' | sort)

# It stays loaded, and needs only the C and C++ runtimes.
dynamic=$(readelf -d "$library")
[[ $dynamic == *NODELETE* ]]
if grep NEEDED <<<"$dynamic" | grep -vE '\[(lib(c|m|stdc\+\+|gcc_s|pthread|dl)\.|ld-linux)'; then
  exit 1
fi
