# shellcheck shell=bash disable=SC2154,SC2030,SC2031
# Builds with other compilers and C libraries than Debian's: for macOS, for musl, and with the
# newest GCC. Each has a folder in build/, and its tools in build/toolchains. The host is x86-64.

toolchains=$PWD/build/toolchains

# Takes a folder and a version.
install_zig() {
  [[ -e $1/ziglang-$2.dist-info ]] || pip_install --upgrade --target "$1" "ziglang==$2"
  export ZIG_GLOBAL_CACHE_DIR=$1/cache ZIG_LOCAL_CACHE_DIR=$1/cache
}

# Takes the path of a shell script to write, and its text.
write_wrapper() {
  mkdir -p "${1%/*}"
  printf '#!/bin/sh\n%s\n' "$2" >"$1"
  chmod +x "$1"
}

# Builds the library, its helper programs and the tests in build/$1, and installs the first two in
# build/$1/prefix. More arguments go to CMake.
build_port() {
  configure default -B "build/$1" --install-prefix "$PWD/build/$1/prefix" -DNPU_HDF5_STATIC=OFF \
    -DNPU_EMULATE_VNNI=OFF "${@:2}"
  cmake --build "build/$1" --target all test_delegate
  cmake --install "build/$1"
}

# Copies Python's headers to a folder, where another compiler sees them without glibc's.
stage_python_headers() {
  local headers own
  headers=$(python3 -c 'import sysconfig; print(sysconfig.get_path("include"))')
  mkdir -p "$1" && cp -Rp "$headers/." "$1"
  # Debian's pyconfig.h only chooses among those of each architecture.
  own=/usr/include/x86_64-linux-gnu/${headers##*/}/pyconfig.h
  [[ ! -e $own ]] || cp -p "$own" "$1"
}

# Builds the NIF and the Python module against that prefix, and installs them in build/$1/bindings.
build_port_bindings() {
  local folder=$PWD/build/$1
  stage_python_headers "$folder/python"
  # Else pybind11 tries out link-time optimization, for which Zig would build its libc++ again.
  configure_everything default -B "$folder/bindings-build" --install-prefix "$folder/bindings" \
    -DNPU_BUILD_TESTS=OFF -DNPU_PREFIX="$folder/prefix" -DPython_INCLUDE_DIR="$folder/python" \
    -DCMAKE_INTERPROCEDURAL_OPTIMIZATION=OFF --no-warn-unused-cli "${@:2}"
  cmake --build "$folder/bindings-build"
  cmake --install "$folder/bindings-build"
}

# Zig 0.11 has the headers and libSystem of macOS 13, and a Clang and libc++ as old as that system's
# last Xcode has. Its linker lacks options of Apple's that we use, so LLD links.
use_macos_toolchain() {
  local tools=$toolchains/macos zig=$toolchains/zig-macos language
  need clang-14 lld-14 llvm-14
  install_zig "$zig" 0.11.0
  install_from_conda "$tools" --platform osx-arm64 libcxx=16 zlib
  cp -p "$zig/ziglang/lib/libc/darwin/libSystem.13.tbd" "$tools/lib/libSystem.tbd"
  ln -sf libSystem.tbd "$tools/lib/libm.tbd"
  for language in cc c++; do
    # Zig turns off the marks with which libc++ refuses what an older macOS lacks.
    write_wrapper "$tools/bin/$language" "case \" \$* \" in
  *' -c '*) exec '$zig/ziglang/zig' $language -target aarch64-macos.13.0-none -g0 \\
    -fno-sanitize=undefined -U_LIBCPP_HAS_NO_VENDOR_AVAILABILITY_ANNOTATIONS \"\$@\" ;;
  *) exec clang++-14 --target=arm64-apple-macos13 -fuse-ld=lld -stdlib=libc++ -L'$tools/lib' \"\$@\"
esac"
  done
  # CMake asks it whether the system has @rpath.
  write_wrapper "$tools/sbin/sw_vers" "echo 13.0"
  export CC=$tools/bin/cc CXX=$tools/bin/c++ PATH=$tools/sbin:$PATH
}

# Takes the name of a library that macOS would have and its symbols, which are all that a link needs.
write_macos_stub() {
  cat >"$toolchains/macos/lib/lib$1.tbd" <<END
--- !tapi-tbd
tbd-version: 4
targets: [arm64-macos]
install-name: /usr/lib/lib$1.dylib
exports: [{targets: [arm64-macos], symbols: [$(printf '_%s, ' "${@:2}")]}]
...
END
}

# HDF5's headers and symbols are Debian's.
stage_macos_libraries() {
  local tools=$toolchains/macos symbols
  [[ ! -e $tools/lib/libiconv.tbd ]] || return 0
  need libhdf5-dev
  cp /usr/include/hdf5/serial/*.h "$tools/include"
  sed -i /H5_HAVE_FEATURES_H/d "$tools/include/H5pubconf.h"
  read -ra symbols < <(nm -Dj --defined-only --without-symbol-versions \
    /usr/lib/x86_64-linux-gnu/libhdf5_serial.so | grep ^H5 | paste -s)
  write_macos_stub hdf5 "${symbols[@]}"
  write_macos_stub iconv iconv iconv_open iconv_close
}

# Else a build that passed would prove nothing. macOS has the first from 26, and the second from 13.3.
check_that_newer_calls_are_refused() {
  local call source=$toolchains/macos/probe.cc
  for call in from_chars to_chars; do
    echo "#include <charconv>
void f(char* text, NUMBER number) { std::$call(text, text + 9, number); }" >"$source"
    "$CXX" -std=c++20 -DNUMBER=int -c "$source" -o "$source.o"
    if "$CXX" -std=c++20 -DNUMBER=double -c "$source" -o "$source.o" 2>/dev/null; then
      echo "std::$call compiled for a double, which macOS 13.0 cannot run" >&2
      exit 1
    fi
  done
}

check_macos_binaries() {
  local library=build/macos/prefix/lib/libnpu.1.dylib module
  local modules=(build/macos/bindings/{cix_p1_nif.so,npu/_native*.so})
  step "Checking their exports, imports and search paths"
  diff <({ grep -oP '^NPU_API .*?\K\bnpu_\w+(?=\()' capi/include/npu.h && echo npu_worker_main; } | sort) \
    <(llvm-nm-14 -gUj "$library" | cut -c2- | sort)
  # The libc++ that we link has these, which came after macOS 13.0, and marks only some of them.
  llvm-nm-14 -Cuj "$library" build/macos/prefix/lib/npu-{worker,hdf5} "${modules[@]}" |
    awk '/::(pmr::|to_chars|__libcpp_verbose_abort)/ { print; found = 1 } END { exit found }'
  for module in "${modules[@]}"; do
    llvm-otool-14 -l "$module" | grep -F "name @rpath/libnpu.1.dylib "
    llvm-otool-14 -l "$module" | grep -F "path @loader_path "
    ls "${module%/*}"/{libnpu.1.dylib,npu-worker,npu-hdf5}
  done
}

test_macos() (
  local tools=$toolchains/macos
  use_macos_toolchain
  stage_macos_libraries
  check_that_newer_calls_are_refused
  local settings=(-DCMAKE_SYSTEM_NAME=Darwin -DCMAKE_BUILD_TYPE=None -DNPU_MICROKERNEL_FLAGS=-O0
    -DCMAKE_AR="$(command -v llvm-ar-14)" -DCMAKE_RANLIB="$(command -v llvm-ranlib-14)"
    -DCMAKE_INSTALL_NAME_TOOL="$(command -v llvm-install-name-tool-14)"
    -DCMAKE_FIND_ROOT_PATH="$tools" -DCMAKE_PREFIX_PATH=/
    -DCMAKE_FIND_ROOT_PATH_MODE_{INCLUDE=ONLY,LIBRARY=ONLY,PROGRAM=NEVER})
  step "Building for macOS 13 on Apple silicon"
  build_port macos "${settings[@]}"
  build_port_bindings macos "${settings[@]}"
  check_macos_binaries
)

# The newest Zig has the newest Clang and libc++ too.
use_musl_toolchain() {
  local tools=$toolchains/musl zig=$toolchains/zig-musl language
  need musl
  install_zig "$zig" 0.17.1
  install_from_conda "$tools" zlib
  for language in cc c++; do
    # Zig takes -mtune for -mcpu. It would ask for a stack of 16 MiB, which musl would then give to
    # every thread, in place of its own 128 KiB.
    write_wrapper "$tools/bin/$language" "for word; do
  shift
  case \$word in -mtune=*) ;; *) set -- \"\$@\" \"\$word\" ;; esac
done
exec '$zig/ziglang/zig' $language -target x86_64-linux-musl -dynamic -g0 -fno-sanitize=undefined \\
  -Wl,-z,stack-size=131072 \"\$@\""
  done
  export CC=$tools/bin/cc CXX=$tools/bin/c++
}

# Without npu-hdf5, for want of an HDF5 for musl. zlib's archive calls nothing that only glibc has.
test_musl() (
  local tools=$toolchains/musl
  use_musl_toolchain
  export CFLAGS=-O1 CXXFLAGS=-O1
  step "Building for musl"
  build_port musl -DCMAKE_BUILD_TYPE=None -DNPU_MICROKERNEL_FLAGS=-O1 \
    -DNPU_HDF5=OFF -DZLIB_INCLUDE_DIR="$tools/include" -DZLIB_LIBRARY="$tools/lib/libz.a"
  build_port_bindings musl -DCMAKE_BUILD_TYPE=None
  step "Testing the core and the C ABI on musl"
  run_ctest build/musl
)

# With the newest FlatBuffers and HDF5 too, as Homebrew has.
test_newest_gcc() (
  local tools=$toolchains/gcc
  install_from_conda "$tools" gxx_linux-64 flatbuffers hdf5 zlib
  export CC=$tools/bin/x86_64-conda-linux-gnu-gcc CXX=$tools/bin/x86_64-conda-linux-gnu-g++
  export LDFLAGS=-Wl,-rpath,$tools/lib,-rpath-link,$tools/lib
  step "Building with GCC $("$CXX" -dumpfullversion)"
  build_port newest-gcc -DCMAKE_PREFIX_PATH="$tools"
  build_port_bindings newest-gcc
  step "Testing the core and the C ABI with it"
  CC=cc run_ctest build/newest-gcc
)

test_portability() {
  test_macos
  test_musl
  test_newest_gcc
}
