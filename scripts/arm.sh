# shellcheck shell=bash disable=SC2154
# Cross builds for ./dev, and their tests under QEMU. One Armv8.0 build, in build/arm, serves every
# 64-bit core.

# Takes the folder, Debian's name for the target, and what to build.
cross_build() {
  need "g++-$2" cmake ninja-build libflatbuffers-dev flatbuffers-compiler libprotozero-dev \
    doctest-dev
  step "Building for $2"
  configure "$1" --toolchain cmake/toolchains/debian.cmake -DNPU_TRIPLET="$2" -DNPU_BUILD_TESTS=ON \
    -DCMAKE_INSTALL_PREFIX="$PWD/$1/prefix" -DCMAKE_INSTALL_LIBDIR=lib -DCMAKE_INSTALL_MESSAGE=NEVER
  cmake --build "$1" --target "$3"
}

# Builds the library alone, or the given target, and installs it in build/arm/prefix.
build_arm_library() {
  cross_build build/arm aarch64-linux-gnu "${1:-npu}"
  cmake --install build/arm
}

test_nerves() {
  need elixir erlang-dev make
  step "Testing the build that Nerves asks for"
  elixir tests/nerves/build_test.exs "$@"
}

# Takes the label of the tests to run, from tests/emulated.cmake.
test_arm64() {
  need qemu-user llvm-19 python3
  build_arm_library all
  step "Judging the inner loops of the Arm kernels with llvm-mca"
  python3 bench/arm_loops.py \
    build/arm/core/CMakeFiles/npu_{neon,dotprod,i8mm}.dir/Unity/unity_linear_cxx.cxx.o
  step "Testing 64-bit Arm under emulation"
  run_ctest build/arm --label-regex "$1"
}

test_arm_quick() {
  test_arm64 quick
  test_nerves quick
}

test_arm() {
  test_arm64 whole
  cross_build build/arm32 arm-linux-gnueabihf all
  step "Testing 32-bit Arm under emulation"
  run_ctest build/arm32 --label-regex whole
  test_nerves
}
