# shellcheck shell=bash
# Set-up and builds for ./dev. The core is compiled once, in build/, and both bindings link to the
# copy that is installed in build/prefix.

jobs=${CMAKE_BUILD_PARALLEL_LEVEL:-$(getconf _NPROCESSORS_ONLN)}
python=$PWD/.venv/bin/python
export CMAKE_BUILD_PARALLEL_LEVEL=$jobs CMAKE_GENERATOR=Ninja
export NPU_PREFIX=$PWD/build/prefix NPU_CMAKE_ARGS=-DNPU_WERROR=ON

step() { printf '\n== %s\n' "$*"; }

# Apple's compiler does not look in Homebrew's folder by itself.
has_header() { c++ -E -xc++ -I/opt/homebrew/include - <<<"#include <$1>"; }

# Looks for what a package provides, so that a tool which came from elsewhere counts too.
has() {
  case $1 in
    g++-*) command -v "${1#g++-}-g++" ;;
    abigail-tools) command -v abidiff ;;
    qemu-user) command -v qemu-aarch64 ;;
    debian-archive-keyring) test -f /usr/share/keyrings/debian-archive-keyring.gpg ;;
    llvm-14) command -v llvm-symbolizer-14 ;;
    llvm-19) command -v llvm-mca-19 ;;
    libclang-rt-14-dev) test -f "$(clang-14 -print-file-name="libclang_rt.fuzzer-$(uname -m).a")" ;;
    lld-14) command -v ld64.lld-14 ;;
    musl) test -e "/lib/ld-musl-$(uname -m).so.1" ;;
    ninja-build) command -v ninja ;;
    flatbuffers-compiler) command -v flatc ;;
    libflatbuffers-dev) has_header flatbuffers/base.h ;;
    libprotozero-dev) has_header protozero/version.hpp ;;
    rapidjson-dev) has_header rapidjson/rapidjson.h ;;
    zlib1g-dev) has_header zlib.h ;;
    libsimde-dev) has_header simde/hedley.h ;;
    libhdf5-dev) pkg-config --exists hdf5 ;;
    doctest-dev) has_header doctest/doctest.h ;;
    erlang-dev) test -f "$(erl -noshell -eval 'io:put_chars(code:root_dir()), halt().')/usr/include/erl_nif.h" ;;
    erlang-dialyzer) command -v dialyzer ;;
    python3-venv) python3 -c 'import ensurepip' ;;
    python3-dev) test -f "$(python3 -c 'import sysconfig; print(sysconfig.get_path("include"))')/Python.h" ;;
    *) command -v "$1" ;;
  esac &>/dev/null
}

# Homebrew's name for a Debian package.
formula() {
  case $1 in
    g++) echo gcc ;;
    ninja-build) echo ninja ;;
    pkg-config) echo pkgconf ;;
    flatbuffers-compiler) echo flatbuffers ;;
    zlib1g-dev) echo zlib ;;
    erlang-*) echo erlang ;;
    python3*) echo python ;;
    qemu-*) echo qemu ;;
    clang | clang-tidy) echo llvm ;;
    *) sed 's/^lib//; s/-dev$//' <<<"$1" ;;
  esac
}

need() (
  local package missing=() as_root=(env DEBIAN_FRONTEND=noninteractive)
  # Commands that run side by side take turns, since apt does not wait for itself.
  if has apt-get; then exec 9<dev && flock 9; fi
  for package; do has "$package" || missing+=("$package"); done
  ((${#missing[@]})) || return 0
  if [[ $(uname) == Darwin ]]; then
    echo "Install what is missing: brew install" \
      "$(for package in "${missing[@]}"; do formula "$package"; done | sort -u | xargs)" >&2
    exit 1
  elif ! has apt-get; then
    echo "Install this system's equivalents of these Debian packages: ${missing[*]}" >&2
    exit 1
  fi
  step "Installing system packages: ${missing[*]}"
  ((EUID == 0)) || as_root=(sudo "${as_root[@]}")
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" apt-get install -qq --yes --no-install-recommends "${missing[@]}" 9<&-
)

pip_install() {
  need python3-venv python3-dev
  if [[ ! -x .venv/bin/pip ]]; then
    step "Creating the virtual environment .venv"
    python3 -m venv .venv
  fi
  # Compiling all of TensorFlow and PyTorch would take minutes, and little of them is imported.
  "$python" -m pip install --quiet --disable-pip-version-check --no-compile "$@"
}

# Takes a folder, and the packages of conda-forge for it.
install_from_conda() { fill_once "$1" create_conda_environment "${@:2}"; }

create_conda_environment() {
  if ! has micromamba; then
    echo "Install micromamba, to fetch these from conda-forge: ${*:2}" >&2
    exit 1
  fi
  step "Fetching ${*:2}"
  micromamba create --quiet --yes --prefix "$1" --override-channels -c conda-forge "${@:2}" || exit
}

# Takes the name of a preset in CMakePresets.json, and more arguments for CMake.
configure() {
  need g++ cmake ninja-build pkg-config libflatbuffers-dev flatbuffers-compiler \
    libprotozero-dev rapidjson-dev zlib1g-dev libhdf5-dev doctest-dev libsimde-dev
  cmake --preset "$1" --log-level=WARNING "${@:2}"
}

# Builds the library, and the given target too.
build_library() {
  step "Building libnpu"
  configure default
  cmake --build build --target npu "$@"
  cmake --install build
}

# A unity build would hide a file that leans on its neighbour's includes.
build_without_unity() {
  step "Building libnpu with each source file compiled by itself"
  configure no-unity
  cmake --build build/no-unity --target npu
}

# Leaves a compile_commands.json for the core, the tests and both bindings, and takes what
# `configure` does.
configure_everything() {
  need elixir erlang-dev
  pip_install pybind11
  configure "$1" -DNPU_PREFIX= -DNPU_BUILD_ELIXIR=ON -DNPU_BUILD_PYTHON=ON \
    -DPython_EXECUTABLE="$python" "${@:2}"
}

build_elixir() {
  need elixir erlang-dev
  step "Building the Elixir binding"
  mix compile --warnings-as-errors
}

# Installs the binding in .venv, with the given extras of pyproject.toml.
build_python() {
  step "Installing the Python binding in .venv, with NumPy${1:+ and the extras: $1}"
  pip_install scikit-build-core pybind11
  # Without isolation the build folder can be used again.
  pip_install --no-build-isolation --config-settings=build-dir=build/python \
    --config-settings=cmake.define.NPU_WERROR=ON ".${1:+[$1]}"
}

build_python_with_peers() {
  build_python "$1,peers"
  # It asks for an older nir than it needs, and for a driver for its own chips.
  pip_install --no-deps sinabs==3.1.3
  # These two need other versions of packages that the rest use; see bench/exports.py.
  fill_once build/downloads/optimum pip_install_apart optimum==2.1.0 optimum-onnx==0.1.0 \
    transformers==4.57.6 huggingface_hub==0.36.2 tokenizers==0.22.2 accelerate
  fill_once build/downloads/genai pip_install_apart onnxruntime-genai==0.18.0 onnxruntime==1.32.0
}

# Takes a folder, and the packages for it.
pip_install_apart() { pip_install --no-deps --target "$@"; }

# The same, with all that they depend on.
pip_install_whole() { pip_install --target "$@"; }

compile_c() {
  cc -O2 -Wall -Wextra -Werror "$1" -o "$2" -I"$NPU_PREFIX/include" -L"$NPU_PREFIX/lib" -lnpu \
    -Wl,-rpath,"$NPU_PREFIX/lib"
}
