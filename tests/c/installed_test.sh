#!/usr/bin/env bash
# Installs or unpacks the library, moves it, and builds the C examples against it through CMake and
# pkg-config. For another CPU's library, CC is its compiler, EMULATOR runs the programs, and
# TARGET_ZLIB is the folder of its zlib.
# Usage: installed_test.sh SOURCE_DIR BUILD_DIR_OR_ARCHIVE
set -euxo pipefail
tests=$(realpath "$(dirname "$0")")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
if [[ -d $2 ]]; then
  cmake --install "$2" --prefix "$scratch/first"
else
  tar --extract --file "$2" --strip-components=1 --one-top-level="$scratch/first"
fi
cp -r "$1/examples" "$scratch"
cd "$scratch"
mv first prefix
read -ra emulator <<<"${EMULATOR:-}"
library=$(find "$PWD/prefix" -name libnpu.so.1)
libdir=$(dirname "$library")
zlib_flags=()
if [[ -n ${TARGET_ZLIB:-} ]]; then
  zlib_flags=("-Wl,-rpath-link,$TARGET_ZLIB")
  emulator+=(-E "LD_LIBRARY_PATH=$libdir:$TARGET_ZLIB")
fi

classifies() {
  [[ $("${emulator[@]}" "$1" examples/digits.tflite examples/digits/7.pgm) == *"7.pgm: 7 "* ]]
}

LDFLAGS="${LDFLAGS:-} ${zlib_flags[*]}" cmake -S examples -B with-cmake -DCMAKE_PREFIX_PATH="$PWD/prefix"
cmake --build with-cmake
classifies with-cmake/classify

read -ra flags < <(PKG_CONFIG_PATH=$libdir/pkgconfig pkg-config --cflags --libs npu)
"${CC:-cc}" -std=c99 -pedantic -Wall -Wextra -Werror examples/classify.c "${flags[@]}" \
  "${zlib_flags[@]}" -o classify
LD_LIBRARY_PATH=$libdir classifies ./classify

# The helpers have moved with it.
[[ -x $libdir/npu-worker ]]
if [[ -e $libdir/npu-hdf5 && -z ${EMULATOR:-} ]]; then
  [[ $(with-cmake/nir_inspect) == *"Saved and verified"* ]]
fi

"$tests/exports_test.sh" prefix/include/npu.h "$library"
