# shellcheck shell=bash disable=SC2154
# ./dev package, and the tests of what it makes. Nothing here compiles the core for itself: the
# packages hold the libraries that ./dev test and ./dev test arm have tested.

# The oldest system that the binaries run on, which docs/packages.md states. These are the versions
# of Ubuntu 22.04, and a build on Debian 12 needs no more.
glibc_floor=${NPU_GLIBC_FLOOR:-2.35}
glibcxx_floor=${NPU_GLIBCXX_FLOOR:-3.4.30}

fail() {
  echo "$*" >&2
  exit 1
}

# Fails if a program or library in the folder needs more than the C and C++ runtimes of the floor,
# and zlib.
check_self_contained() {
  local file foreign floor newest
  while read -r file; do
    foreign=$(readelf --dynamic "$file" | sed -nE '/\(NEEDED\)/ {
      /\[(lib(npu|z|c|m|stdc\+\+|gcc_s)\.|ld-linux)/d; s/.*\[(.*)\]/\1/p }')
    [[ -z $foreign ]] || fail "$file needs ${foreign//$'\n'/, }, which the package does not hold"
    for floor in "GLIBC_$glibc_floor" "GLIBCXX_$glibcxx_floor"; do
      newest=$({ echo "$floor" && readelf --version-info "$file"; } |
        grep -oE "${floor%_*}_[0-9.]+" | sort --version-sort | tail -1)
      [[ $newest == "$floor" ]] || fail "$file needs $newest, and the floor is $floor." \
        "Build on an older system, or raise NPU_${floor%_*}_FLOOR."
    done
  done < <(find "$1" -type f \( -name '*.so*' -o -name 'npu-*' ! -name '*.cmake' \))
}

# Gathers the licences of what is compiled into the libnpu and helpers in folder $1, in folder $2.
collect_licences() {
  local package packages=(libflatbuffers-dev libprotozero-dev rapidjson-dev)
  [[ ! -e $1/npu-hdf5 ]] || packages+=(libhdf5-dev libaec-dev zlib1g-dev)
  mkdir -p "$2"
  for package in "${packages[@]}"; do
    cp "/usr/share/doc/$package/copyright" "$2/${package%-dev}.txt"
  done
  # Debian's files refer to this text, which FlatBuffers' licence says to pass on.
  cp /usr/share/common-licenses/Apache-2.0 "$2/Apache-2.0.txt"
}

# Takes an installed library, its architecture, and the folder for the archive.
package_c() {
  local version name stage=build/package/c-$2
  version=$(sed -n 's/^Version: //p' "$1/lib/pkgconfig/npu.pc")
  name=npu-$version-linux-$2
  step "Packing $name.tar.gz"
  rm -rf "$stage" && mkdir -p "$stage"
  cp -a "$1" "$stage/$name"
  check_self_contained "$stage/$name"
  collect_licences "$1/lib" "$stage/$name/share/doc/npu/third-party"
  tar --create --gzip --owner=0 --group=0 --file "$3/$name.tar.gz" -C "$stage" "$name"
}

# Takes the folder for the sdist and the wheel. The wheel is built from the sdist and NPU_PREFIX.
package_python() {
  local stage=build/package/python
  step "Packing the sdist and the wheel"
  rm -rf "$stage" && mkdir -p "$stage/source"
  "$python" -m build --quiet --no-isolation --sdist --outdir "$1"
  tar --extract --file "$1"/npu_runtime-*.tar.gz --strip-components=1 -C "$stage/source"

  collect_licences "$NPU_PREFIX/lib" "$stage/source/third-party"
  "$python" -c 'from importlib.metadata import files
print(next(file for file in files("pybind11") if file.name == "LICENSE").read_text())' \
    >"$stage/source/third-party/pybind11.txt"
  "$python" -m build --quiet --no-isolation --wheel --outdir "$stage" "$stage/source" \
    --config-setting='wheel.license-files=third-party/*'

  # First, since auditwheel would copy in a missing library, but not its licence.
  "$python" -m zipfile --extract "$stage"/*.whl "$stage/unpacked"
  check_self_contained "$stage/unpacked"
  PATH=${python%/*}:$PATH "$python" -m auditwheel repair --only-plat \
    --plat "manylinux_${glibc_floor/./_}_$(uname -m)" --wheel-dir "$1" "$stage"/*.whl
}

package() {
  build_library
  build_python package
  rm -rf dist && mkdir dist
  package_python dist
  package_c "$NPU_PREFIX" "$(uname -m)" dist
  if [[ $(uname -m) != aarch64 ]]; then
    build_arm_library
    package_c build/arm/prefix aarch64 dist
  fi
  step "The packages, for glibc $glibc_floor and later"
  du -h dist/*
}

test_packages() {
  need git qemu-user
  package
  build_python test
  step "Testing the packages, and pip's install from git"
  "$python" -m pytest tests/packages -q
  build_elixir
  step "Testing as a Mix dependency"
  mix test --only full
}
