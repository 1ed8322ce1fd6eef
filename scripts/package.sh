# shellcheck shell=bash disable=SC2154
# ./dev package, and the tests of what it makes. The core is compiled once for each architecture,
# and every package of that architecture holds that build.

source scripts/package_toolchain.sh

package_pythons=(3.11 3.12 3.13 3.14 3.15)

fail() {
  echo "$*" >&2
  exit 1
}

# Fails if a program or library in the folder needs more than zlib, libgcc and the floor's glibc.
check_self_contained() {
  local file foreign newest floor=GLIBC_$glibc_floor
  while read -r file; do
    foreign=$(readelf --dynamic "$file" | sed -nE '/\((NEEDED|RPATH|RUNPATH)\)/ {
      /\[(lib(npu|z|c|m|dl|rt|pthread|gcc_s)\.|ld-linux|[$]ORIGIN\])/d; s/.*\[(.*)\]/\1/p }')
    [[ -z $foreign ]] || fail "$file needs ${foreign//$'\n'/, }, which the package does not hold"
    newest=$({ echo "$floor" && readelf --version-info "$file"; } |
      grep -oE 'GLIBC_[0-9.]+' | sort --version-sort | tail -1)
    [[ $newest == "$floor" ]] || fail "$file needs $newest, and the floor is $floor"
  done < <(find "$1" -type f \( -name '*.so*' -o -name 'npu-*' ! -name '*.cmake' \))
}

# `auditwheel repair` cannot give another architecture's wheel a chosen tag, so this checks ours.
audit_wheel() {
  local report pattern='following platform tag: "manylinux_2_([0-9]+)_'
  report=$("$python" -m auditwheel show "$1" | tr '\n' ' ')
  [[ $report =~ $pattern && ${BASH_REMATCH[1]} -le ${glibc_floor#2.} ]] || fail "$report"
}

# Gathers the licences of what is compiled into libnpu and its helpers, in a folder.
collect_licences() {
  local package
  mkdir -p "$1"
  for package in libflatbuffers libprotozero rapidjson libhdf5 libaec zlib1g; do
    cp "/usr/share/doc/$package-dev/copyright" "$1/$package.txt"
  done
  # Debian's files refer to this text, which FlatBuffers' licence says to pass on.
  cp /usr/share/common-licenses/Apache-2.0 "$1/Apache-2.0.txt"
}

# Packs what folder $1 holds as dist/$2, with the licences in its subfolder $3.
pack_archive() {
  check_self_contained "$1"
  collect_licences "$1/$3/third-party"
  [[ ! -e LICENSE ]] || cp LICENSE "$1/$3"
  (cd "$1" && tar --create --gzip --owner=0 --group=0 --sort=name -- *) >"dist/$2"
}

# Each of the next three takes an architecture, whose toolchain is in use and whose core is built.
package_c() {
  local name=npu-$version-linux-$1 stage=$package_folder/$1/stage/c
  step "Packing $name.tar.gz"
  mkdir -p "$stage"
  cp -a "$NPU_PREFIX" "$stage/$name"
  pack_archive "$stage" "$name.tar.gz" "$name/share/doc/npu"
}

# erl_nif.h is the same on both architectures, so the host's serves.
package_nif() {
  local name=cix_p1_tpu-$version-nif-$1-linux-gnu.tar.gz
  local folder=$package_folder/$1/nif stage=$package_folder/$1/stage/nif
  step "Packing $name"
  cmake -B "$folder" --log-level=WARNING -DNPU_BUILD_ELIXIR=ON -DCMAKE_INSTALL_MESSAGE=NEVER
  cmake --build "$folder"
  cmake --install "$folder" --strip --prefix "$stage/priv"
  mix run --no-compile --no-start -e \
    "File.write!(~S|$stage/BUILD|, CixP1.Build.Precompiled.describe(~S|$1-linux-gnu|))"
  pack_archive "$stage" "$name" licenses
}

# Takes a version of Python too. Its headers differ between the two architectures only in what the
# interpreter itself uses, so the host's Python builds for both.
package_wheel() {
  local tag=${2/./} interpreter=$package_folder/tools/python-$2/bin/python
  local stage=$package_folder/$1/stage/python-$2
  conda_install "python-$2" "python=$2" "python_abi=*=*_cp$tag" pip
  step "Packing the wheel for Python $2 on $1"
  local pip=("$interpreter" -m pip --quiet --disable-pip-version-check)
  "${pip[@]}" install --root-user-action=ignore scikit-build-core pybind11

  collect_licences "$stage/third-party"
  "$interpreter" -c 'from importlib.metadata import files
print(next(file for file in files("pybind11") if file.name == "LICENSE").read_text())' \
    >"$stage/third-party/pybind11.txt"
  "${pip[@]}" wheel . --no-build-isolation --no-deps --wheel-dir "$stage" \
    --config-settings=build-dir="$package_folder/$1/python-$2" \
    --config-settings=cmake.define.PYTHON_MODULE_EXTENSION=".cpython-$tag-$1-linux-gnu.so" \
    --config-settings=cmake.define.NPU_THIRD_PARTY_LICENCES="$stage/third-party"
  "$python" -m wheel tags --remove --platform-tag "manylinux_${glibc_floor/./_}_$1" "$stage"/*.whl

  "$python" -m zipfile --extract "$stage"/*.whl "$stage/unpacked"
  check_self_contained "$stage/unpacked"
  audit_wheel "$stage"/*.whl
  mv "$stage"/*.whl dist
}

package_architecture() (
  local version python_version
  use_package_toolchain "$1"
  build_package_core "$1"
  version=$(sed -n 's/^Version: //p' "$NPU_PREFIX/lib/pkgconfig/npu.pc")
  rm -rf "$package_folder/$1/stage"
  package_c "$1"
  package_nif "$1"
  for python_version in "${package_pythons[@]}"; do package_wheel "$1" "$python_version"; done
)

package() {
  need elixir erlang-dev
  pip_install auditwheel build wheel scikit-build-core pybind11
  rm -rf dist && mkdir dist
  step "Packing the sdist"
  "$python" -m build --quiet --no-isolation --sdist --outdir dist
  package_architecture "$(uname -m)"
  [[ $(uname -m) == aarch64 ]] || package_architecture aarch64
  (cd dist && sha256sum -- *.whl *.tar.gz >SHA256SUMS)
  step "The packages, for glibc $glibc_floor and later"
  du -h dist/*
}

# The machine has no compiler, so the C examples are compiled here.
test_packages_on_board() {
  local folder=$package_folder/board example
  rm -rf "$folder" && mkdir -p "$folder/npu"
  tar --extract --file dist/npu-*-linux-aarch64.tar.gz --strip-components=1 -C "$folder/npu"
  for example in classify nir_inspect; do
    aarch64-linux-gnu-gcc --sysroot="$arm64_root" "examples/$example.c" -o "$folder/$example" \
      -I"$folder/npu/include" -L"$folder/npu/lib" -lnpu \
      -Wl,-rpath-link,"$arm64_root/lib/aarch64-linux-gnu"
  done
  "$python" tests/packages/examples.py "$folder/examples"
  fill_once "$downloads/python-minimal" install_arm_wheels numpy pillow tqdm
  step "Installing the aarch64 packages in the Arm machine"
  board_cores=1 on_board 'source tests/packages/on_board.sh'
}

test_packages() {
  need git qemu-user g++-aarch64-linux-gnu
  package
  pip_install pytest h5py
  step "Testing the packages, and pip's install from git"
  "$python" -m pytest tests/packages -q
  test_packages_on_board
  step "Testing the Mix compiler, and the project as a Mix dependency"
  NPU_PREFIX=$package_folder/$(uname -m)/prefix mix test --only full
}
