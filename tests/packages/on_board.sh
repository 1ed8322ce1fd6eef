# shellcheck shell=bash
# Installs and uses each aarch64 package, in the Arm machine, which has neither CMake nor a compiler.

checkout=$PWD
cd build/package/board/examples || exit

echo "The C archive"
mkdir /tmp/npu
tar -xzf "$checkout"/dist/npu-*-linux-aarch64.tar.gz --strip-components=1 -C /tmp/npu
LD_LIBRARY_PATH=/tmp/npu/lib ../classify digits.tflite digits/7.pgm | grep '7.pgm: 7 '
(cd .. && LD_LIBRARY_PATH=/tmp/npu/lib ./nir_inspect) | grep 'Saved and verified'

echo "The wheel that pip chooses"
export PYTHONPATH=$checkout/build/downloads/python-minimal
python3 -m venv --without-pip /tmp/venv
/tmp/venv/bin/python "$(echo /usr/share/python-wheels/pip-*.whl)/pip" install --no-compile \
  --no-index --find-links "$checkout/dist" --only-binary=:all: npu-runtime
/tmp/venv/bin/python as_a_user.py
/tmp/venv/bin/npu run digits.tflite digits/7.pgm --top 1 | grep '% *7$'

echo "The NIF archive"
NPU_PRECOMPILED=$checkout/dist MIX_INSTALL_DIR=/tmp/mix elixir as_a_user.exs "$checkout"
