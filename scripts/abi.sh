# shellcheck shell=bash disable=SC2154
# The checks that hold libnpu to its promise of compatibility; see docs/c.md.

abi_header=$NPU_PREFIX/include/npu.h
abi_library=$NPU_PREFIX/lib/libnpu.so.1

check_header() {
  step "npu.h as C99 and as C++"
  local compiler language target
  local strict=(-fsyntax-only -pedantic -Wall -Wextra -Wconversion -Wundef -Wshadow -Werror)
  for compiler in gcc clang; do
    for language in "c -std=c99 -Wstrict-prototypes" "c++ -std=c++11" "c++ -std=c++20"; do
      # shellcheck disable=SC2086
      "$compiler" -x $language "${strict[@]}" -I"$NPU_PREFIX/include" tests/abi/caller.c
    done
  done

  # A member that was appended in or after padding could not be told from what an older caller left
  # there. 32-bit Arm pads before two members, which have been there from the first release.
  step "No padding in its structs"
  for target in {x86_64,aarch64,i686}-linux-gnu armv7-linux-gnueabihf; do
    # Clang lays out only the structs that are used.
    sed -n 's/^} \(npu_\w*\);/int \1_size = sizeof(\1);/p' "$abi_header" |
      clang --target="$target" -ffreestanding -fsyntax-only -Wpadded -include "$abi_header" -xc - 2>&1 |
      awk '/warning:|error:/ && !/npu_cost.*align .operations|npu_transform.*align .scale_x/ {
             print; found = 1 } END { exit found }'
  done
}

check_size() {
  local size most=6500000
  strip -o build/libnpu-stripped.so "$abi_library"
  size=$(wc -c <build/libnpu-stripped.so)
  step "Stripped, libnpu has $size bytes of the $most allowed"
  ((size <= most))
}

test_abi() {
  need abigail-tools clang
  build_library
  pip_install pytest
  check_header
  check_size
  step "Its exports and dependencies"
  tests/c/exports_test.sh "$abi_header" "$abi_library"
  step "Comparing it with capi/npu.abi"
  "$python" scripts/compare_abi.py "$abi_header" "$abi_library"
  "$python" -m pytest tests/abi -q
}

# For a release: what has been added is frozen too. It refuses a break.
record_abi() {
  need abigail-tools
  build_library
  python3 scripts/compare_abi.py --record "$abi_header" "$abi_library"
}
