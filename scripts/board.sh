# shellcheck shell=bash disable=SC2154
# A whole 64-bit Arm machine under QEMU, and what ./dev runs in it.

# Takes a folder, and packs there the first files that the kernel sees.
pack_initrd() {
  local module
  mkdir -p "$1"/initrd/{bin,modules}
  cp "$arm64_root/bin/busybox" "$1/initrd/bin"
  cp tests/board/init.sh "$1/initrd/init"
  for module in virtio_mmio netfs fscache 9pnet 9pnet_virtio 9p overlay; do
    cp "$(find "$arm64_root/lib/modules" -name "$module.ko")" "$1/initrd/modules"
    echo "$module.ko" >>"$1/initrd/modules/order"
  done
  (cd "$1/initrd" && find . | cpio --quiet --create --format=newc) >"$1/initrd.cpio"
}

# Sets `qemu` to the command of Debian 13's emulator. While it counts instructions, that of Debian 12
# gives the core after a busy one no time at all.
fetch_qemu() {
  local root=$downloads/qemu libraries
  fill_once "$root" unpack_debian trixie "$(dpkg --print-architecture)" qemu-system-arm
  libraries=$root/usr/lib/$(uname -m)-linux-gnu
  qemu=("$libraries"/ld-linux-* --library-path "$libraries" "$root/usr/bin/qemu-system-aarch64")
}

# on_board COMMANDS [FOLDER...]
# Boots the machine, runs COMMANDS with `bash -euo pipefail` in the checkout, and returns their
# status. The checkout, NPU_TEST_DATA and each FOLDER are at their own paths there. What the machine
# writes is lost when it stops, but for /output, which is the folder that board_output names.
# board_cpu, board_cores and board_seconds change the defaults.
on_board() (
  need cpio
  fetch_qemu
  fetch_arm64_root
  local folder index=0 shares=() seconds=${board_seconds:-3600}
  exchange=$(mktemp -d)
  trap 'rm -rf "$exchange"' EXIT
  share() {
    shares+=(-fsdev "local,id=$1,path=${2//,/,,},security_model=none,multidevs=remap,readonly=$3"
      -device "virtio-9p-device,fsdev=$1,mount_tag=$1")
  }
  share exchange "$exchange" off
  share output "${board_output:-$exchange}" off
  share root "$arm64_root" on
  for folder in "$PWD" "$downloads" ${NPU_TEST_DATA:+"$NPU_TEST_DATA"} "${@:2}"; do
    share "folder$((index++))" "$folder" on
    (cd "$folder" && pwd) >>"$exchange/folders"
  done
  {
    printf 'cd %q\n' "$PWD"
    [[ -z ${NPU_TEST_DATA:-} ]] || printf 'export NPU_TEST_DATA=%q\n' "$NPU_TEST_DATA"
    echo "$1"
  } >"$exchange/commands"
  pack_initrd "$exchange"

  # With -icount the machine's clock advances a nanosecond for each instruction. So no test's
  # deadline depends on how busy the host is, and a benchmark can count instructions. The cores
  # then take turns.
  local kernel_options='console=ttyAMA0 quiet panic=-1 oops=panic mitigations=off'
  timeout --foreground "$seconds" "${qemu[@]}" -machine virt -icount shift=0 -m 4G \
    -cpu "${board_cpu:-cortex-a76}" -smp "${board_cores:-4}" -nodefaults -nic none -display none \
    -serial stdio -no-reboot -kernel "$arm64_root"/boot/vmlinuz-* -initrd "$exchange/initrd.cpio" \
    -append "$kernel_options" "${shares[@]}" </dev/null || true
  [[ -s $exchange/status ]] || fail "The Arm machine crashed, or did not finish in $seconds s"
  return "$(<"$exchange/status")"
)

# Takes a folder and requirements, and installs there their wheels for the machine's Python.
install_arm_wheels() {
  step "Fetching Python packages for the Arm machine"
  # Compiling them here saves each boot from doing so under emulation.
  pip_install --compile --target "$1" --only-binary=:all: --python-version=3.11 \
    --platform=manylinux{2014,_2_{17..36}}_aarch64 "${@:2}" || exit
}

# What the Python binding and its tests need, in $downloads/python.
fetch_arm_python_packages() {
  local requirements
  mapfile -t requirements < <(python3 -c 'import tomllib
project = tomllib.load(open("pyproject.toml", "rb"))["project"]
print(*project["dependencies"], *project["optional-dependencies"]["test"], sep="\n")')
  fill_once "$downloads/python" install_arm_wheels "${requirements[@]}"
}

arm_cmake_arguments="-DCMAKE_TOOLCHAIN_FILE=$PWD/cmake/toolchains/debian.cmake -DNPU_WERROR=ON"
arm_cmake_arguments+=" -DNPU_TRIPLET=aarch64-linux-gnu -DCMAKE_SYSROOT=$arm64_root"
arm_python_path=$PWD/build/arm/python:$downloads/python

build_arm_python() {
  fetch_arm_python_packages
  step "Building the Python binding for the Arm machine"
  pip_install scikit-build-core pybind11
  rm -rf build/arm/python
  local headers=-DPython_INCLUDE_DIR=$arm64_root/usr/include/python3.11
  NPU_PREFIX=$PWD/build/arm/prefix SETUPTOOLS_EXT_SUFFIX=.cpython-311-aarch64-linux-gnu.so \
    CMAKE_ARGS="$arm_cmake_arguments $headers -DPYBIND11_USE_CROSSCOMPILING=ON" \
    pip_install --compile --no-deps --no-build-isolation --target build/arm/python \
    --config-settings=build-dir=build/arm/python-build .
}

# Compiled on the host, as Nerves does it.
build_arm_elixir() {
  need elixir
  step "Building the Elixir binding for the Arm machine"
  NPU_PREFIX=$PWD/build/arm/prefix NPU_CMAKE_ARGS=$arm_cmake_arguments MIX_ENV=test \
    MIX_BUILD_PATH=$PWD/build/arm/mix ERTS_INCLUDE_DIR=$arm64_root/usr/lib/erlang/usr/include \
    mix compile --warnings-as-errors
}

# Takes a part that tests/board/run.sh knows, and its arguments.
run_board_part() {
  on_board "PYTHONPATH=${arm_python_path@Q} tests/board/run.sh ${*@Q}"
}

# Takes a function and words, and calls it with each word. A machine keeps one of the host's cores
# busy, so several run at once, and what each printed is shown when it ends.
side_by_side() {
  local word failed=()
  local -A processes
  for word in "${@:2}"; do
    while (($(jobs -rp | wc -l) >= jobs)); do sleep 1; done
    (
      log=build/arm/$1-$word.log SECONDS=0
      trap 'step "$word, in $SECONDS s" && cat "$log"' EXIT
      ("$1" "$word") &>"$log"
    ) &
    processes[$word]=$!
  done
  for word in "${@:2}"; do wait "${processes[$word]}" || failed+=("$word"); done
  ((${#failed[@]} == 0)) || fail "Failed in the Arm machine: ${failed[*]}"
}

test_board() {
  build_arm_library all
  cmake --build build/arm --target test_delegate
  build_arm_elixir
  build_arm_python
  step "Testing in the Arm machine"
  if (($#)); then
    run_board_part "$@"
  else
    side_by_side run_board_part python elixir cli recordings c release
  fi
}

# Takes a core that bench/arm_counts.py knows.
count_instructions() {
  local cpu=cortex-$1
  [[ $1 != i8mm ]] || cpu=max,sve=off,sme=off,pauth=off
  board_cpu=$cpu board_cores=1 board_output=build/arm/counts \
    on_board "PYTHONPATH=${arm_python_path@Q} python3 -m bench.arm_counts /output $1 ${filter@Q}"
}

bench_arm() {
  local filter=${1:-} cores=${2:-a72 a76 i8mm}
  [[ -n ${NPU_TEST_DATA:-} ]] || fail "Set NPU_TEST_DATA to the folder of the models"
  # shellcheck disable=SC2086
  {
    build_arm_library
    build_arm_python
    mkdir -p build/arm/counts
    side_by_side count_instructions $cores
  } >&2
  # shellcheck disable=SC2086
  python3 -m bench.arm_table build/arm/counts $cores
}
