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

# on_board COMMANDS [FOLDER...]
# Boots the machine, runs COMMANDS with `bash -euo pipefail` in the checkout, and returns their
# status. The checkout, NPU_TEST_DATA and each FOLDER are at their own paths there, and what the
# machine writes to them is lost when it stops. It has no network.
# board_cpu, board_cores, board_seconds and board_qemu (more arguments) change the defaults.
on_board() (
  need qemu-system-arm cpio
  fetch_arm64_root
  local folder index=0 shares=() seconds=${board_seconds:-3600}
  exchange=$(mktemp -d)
  trap 'rm -rf "$exchange"' EXIT
  share() {
    shares+=(-fsdev "local,id=$1,path=${2//,/,,},security_model=none,multidevs=remap,readonly=$3"
      -device "virtio-9p-device,fsdev=$1,mount_tag=$1")
  }
  share exchange "$exchange" off
  share root "$arm64_root" on
  for folder in "$PWD" "$downloads" ${NPU_TEST_DATA:+"$NPU_TEST_DATA"} "${@:2}"; do
    share "folder$((index++))" "$folder" on
    (cd "$folder" && pwd) >>"$exchange/folders"
  done
  printf 'cd %q\nexport NPU_TEST_DATA=%q\n%s\n' "$PWD" "${NPU_TEST_DATA:-}" "$1" >"$exchange/commands"
  pack_initrd "$exchange"

  # shellcheck disable=SC2086
  timeout --foreground "$seconds" qemu-system-aarch64 -machine virt -cpu "${board_cpu:-cortex-a76}" \
    -smp "${board_cores:-4}" -m 4G -nodefaults -nic none -display none -serial stdio -no-reboot \
    -kernel "$arm64_root"/boot/vmlinuz-* -initrd "$exchange/initrd.cpio" \
    -append 'console=ttyAMA0 quiet panic=-1 oops=panic mitigations=off' \
    "${shares[@]}" ${board_qemu:-} </dev/null || true
  [[ -s $exchange/status ]] || fail "The Arm machine crashed, or did not finish in $seconds s"
  return "$(<"$exchange/status")"
)

# Takes a folder and requirements, and installs there their wheels for the machine's Python.
install_arm_wheels() {
  step "Fetching Python packages for the Arm machine"
  # The later --compile saves each boot from compiling them under emulation.
  pip_install --compile --target "$1" --only-binary=:all: --python-version=3.11 \
    --platform=manylinux{2014,_2_{17..36}}_aarch64 "${@:2}" || exit
}

# Cross-builds the Python binding into build/arm/python, and fetches the packages of its tests.
build_arm_python() {
  pip_install scikit-build-core pybind11
  local requirements
  mapfile -t requirements < <("$python" -c 'import tomllib
project = tomllib.load(open("pyproject.toml", "rb"))["project"]
print(*project["dependencies"], *project["optional-dependencies"]["test"], sep="\n")')
  fill_once "$downloads/python" install_arm_wheels "${requirements[@]}"

  step "Building the Python binding for the Arm machine"
  rm -rf build/arm/python
  NPU_PREFIX=$PWD/build/arm/prefix SETUPTOOLS_EXT_SUFFIX=.cpython-311-aarch64-linux-gnu.so \
    CMAKE_ARGS="$(arm_cmake_arguments) -DPython_INCLUDE_DIR=$arm64_root/usr/include/python3.11" \
    pip_install --compile --no-deps --no-build-isolation --target build/arm/python \
    --config-settings=build-dir=build/arm/python-build .
}

arm_cmake_arguments() {
  echo "-DCMAKE_TOOLCHAIN_FILE=$PWD/cmake/toolchains/debian.cmake -DNPU_TRIPLET=aarch64-linux-gnu" \
    "-DCMAKE_SYSROOT=$arm64_root -DNPU_WERROR=ON"
}

# Compiled here, as Nerves does it, into build/arm/mix.
build_arm_elixir() {
  need elixir
  step "Building the Elixir binding for the Arm machine"
  NPU_PREFIX=$PWD/build/arm/prefix NPU_CMAKE_ARGS=$(arm_cmake_arguments) MIX_ENV=test \
    MIX_BUILD_PATH=$PWD/build/arm/mix ERTS_INCLUDE_DIR=$arm64_root/usr/lib/erlang/usr/include \
    mix compile --warnings-as-errors
}
