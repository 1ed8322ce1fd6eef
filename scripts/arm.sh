# shellcheck shell=bash disable=SC2154
# Cross builds for ./dev, and their tests under QEMU. One Armv8.0 build, in build/arm, serves every
# 64-bit core.

# Unpacks the target's zlib in build/zlib/TRIPLET. Debian has no cross package of it, and installing
# a foreign architecture's would change the system, so apt is given a state of its own.
fetch_target_zlib() (
  local folder=$PWD/build/zlib/$1 architecture=arm64
  [[ $1 == aarch64-* ]] || architecture=armhf
  mkdir -p "$folder" && exec 9<"$folder" && flock 9
  [[ ! -e $folder/include/zlib.h ]] || return 0
  step "Fetching zlib for $1"
  mkdir -p "$folder"/{apt/lists/partial,include,lib} && cd "$folder/apt" && : >status
  local apt=(apt-get -qq -o APT::Architecture="$architecture" -o APT::Architectures="$architecture"
    -o Dir::State="$PWD" -o Dir::State::status="$PWD/status" -o Dir::Cache="$PWD"
    -o APT::Sandbox::User="$(id -un)")
  # A source that lacks the architecture does not matter, if another has zlib.
  "${apt[@]}" update || true
  "${apt[@]}" download zlib1g zlib1g-dev
  for package in *.deb; do dpkg-deb --extract "$package" files; done
  cp "$(find files -name libz.so.1)" ../lib/libz.so.1
  ln -sf libz.so.1 ../lib/libz.so
  cp files/usr/include/{zconf,zlib}.h ../include
  cd .. && rm -r apt
)

# Takes the preset, Debian's name for its target, and what to build.
cross_build() {
  need "g++-$2"
  fetch_target_zlib "$2"
  step "Building for $2"
  configure "$1"
  cmake --build --preset "$1" --target "$3"
}

# Builds the library alone, or the given target, and installs it in build/arm/prefix.
build_arm_library() {
  cross_build arm aarch64-linux-gnu "${1:-npu}"
  cmake --install build/arm
}

test_nerves() {
  need elixir erlang-dev make
  fetch_target_zlib aarch64-linux-gnu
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
  build_library
  build_python test
  step "Recording what quantized models give here, which Arm must give too"
  "$python" -m tests.onnx.reproducible build/reproducible
  step "Testing 64-bit Arm under emulation"
  run_ctest build/arm --label-regex "$1"
}

test_arm_quick() {
  test_arm64 quick
  test_nerves quick
}

test_arm() {
  test_arm64 whole
  cross_build arm32 arm-linux-gnueabihf all
  step "Testing 32-bit Arm under emulation"
  run_ctest build/arm32 --label-regex whole
  test_nerves
}
