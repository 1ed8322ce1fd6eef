# shellcheck shell=bash disable=SC2154
# Cross builds for ./dev, and their tests under QEMU. One Armv8.0 build, in build/arm, serves every
# 64-bit core.

# What is downloaded for Arm. It names no checkout, so several may share it through a link.
downloads=$PWD/build/downloads
arm64_root=$downloads/aarch64-linux-gnu

# Takes a folder, and a command that fills the folder which it is given first. Does nothing if the
# folder was last filled with the same arguments.
fill_once() (
  mkdir -p "${1%/*}" && exec 9>"$1.lock" && flock 9
  [[ ! -e $1/.filled || $(<"$1/.filled") != "${*:2}" ]] || return 0
  rm -rf "$1"
  "$2" "$1" "${@:3}"
  echo "${*:2}" >"$1/.filled"
)

# Takes a folder, a release of Debian, an architecture and packages. None of their code is run.
unpack_debian() {
  need mmdebstrap debian-archive-keyring python3
  step "Unpacking packages of Debian $2 for $3"
  mmdebstrap --quiet --mode=chrootless --variant=extract --arch="$3" --include="${*:4}" "$2" \
    "$1" || exit
  # An absolute link would lead the linker to the host's library.
  local link
  find "$1" -lname '/*' | while read -r link; do
    ln -sfnr "$1$(readlink "$link")" "$link"
  done
  # Else each boot would compile Python's library again, under emulation.
  [[ ! -d $1/usr/lib/python3.11 ]] || python3 -m compileall -qq -s "$1" -p / "$1/usr/lib/python3.11"
}

# The sysroot of the 64-bit build, which is also the system that scripts/board.sh boots.
fetch_arm64_root() {
  fill_once "$arm64_root" unpack_debian bookworm arm64 linux-image-arm64 busybox-static \
    base-files bash coreutils dash libc-bin libstdc++6 zlib1g-dev libhdf5-dev elixir erlang-dev \
    python3-venv libpython3-dev
}

# Takes the preset, Debian's name for its target, and what to build.
cross_build() {
  need "g++-$2"
  step "Building for $2"
  configure "$1"
  cmake --build --preset "$1" --target "$3"
}

# Builds the library alone, or the given target, and installs it in build/arm/prefix.
build_arm_library() {
  fetch_arm64_root
  cross_build arm aarch64-linux-gnu "${1:-npu}"
  cmake --install build/arm
}

test_nerves() {
  need elixir erlang-dev make
  fetch_arm64_root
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
  fill_once "$downloads/arm-linux-gnueabihf" unpack_debian bookworm armhf libstdc++6 zlib1g-dev
  cross_build arm32 arm-linux-gnueabihf all
  step "Testing 32-bit Arm under emulation"
  run_ctest build/arm32 --label-regex whole
  test_nerves
}
