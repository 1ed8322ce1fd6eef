# shellcheck shell=bash disable=SC2154
# The compilers and the core of ./dev package. Debian's compilers would tie a binary to Debian's
# glibc, so these are conda-forge's, with the headers and libraries of an older one.

glibc_floor=2.28
package_folder=$PWD/build/package

# Takes the name of a folder in build/package/tools, and the packages of conda-forge for it.
conda_install() { install_from_conda "$package_folder/tools/$1" "${@:2}"; }

# Exports the variables that make CMake build for an architecture, so call it in a subshell.
use_package_toolchain() {
  # The kernels are tuned with GCC 12, and these are the nearest to it.
  case $1 in
    x86_64) conda_install gcc-x86_64 gxx_impl_linux-64=12.4 "sysroot_linux-64=$glibc_floor" ;;
    aarch64)
      conda_install gcc-aarch64 gxx_impl_linux-aarch64=14.3 "sysroot_linux-aarch64=$glibc_floor"
      ;;
  esac
  export CC=$package_folder/tools/gcc-$1/bin/$1-conda-linux-gnu-gcc
  export CXX=${CC%gcc}g++ CFLAGS='' CXXFLAGS=''
  # conda's own specs would have each binary look for libraries in the compiler's folder. The C++
  # library of a system that old lacks C++20, so each binary has a private copy of what it calls.
  LDFLAGS="-specs=$("$CC" -print-file-name=builtin.specs) -pthread -static-libstdc++"
  export LDFLAGS+=" -Wl,--exclude-libs,libstdc++.a,--gc-sections"
  export NPU_PREFIX=$package_folder/$1/prefix
}

# Copies zlib and HDF5 for architecture $1 from the Debian system at $2 to folder $3, where the
# compiler sees them without that system's glibc.
stage_libraries() {
  mkdir -p "$3"/{include,lib}
  cp -p "$2"/usr/include/{zlib.h,zconf.h,hdf5/serial/*.h} "$3/include"
  cp -p "$2/usr/lib/$1-linux-gnu"/lib{hdf5_serial,sz,aec,z}.a "$3/lib"
  cp -p "$2/lib/$1-linux-gnu/libz.so.1" "$3/lib"
  ln -sf libz.so.1 "$3/lib/libz.so"
}

# Builds the core for the architecture whose toolchain is in use, and installs it in NPU_PREFIX.
build_package_core() {
  local folder=$package_folder/$1 system=/
  if [[ $1 != "$(uname -m)" ]]; then
    fetch_arm64_root
    system=$arm64_root
  fi
  step "Building libnpu for $1 and glibc $glibc_floor"
  stage_libraries "$1" "$system" "$folder/libraries"
  configure default -B "$folder/core" --install-prefix "$NPU_PREFIX" -DNPU_BUILD_TESTS=OFF \
    -DNPU_WERROR=OFF -DCMAKE_PREFIX_PATH="$folder/libraries"
  cmake --build "$folder/core" --target npu
  cmake --install "$folder/core" --strip
}
