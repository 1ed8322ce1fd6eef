#!/usr/bin/env bash
# Runs one part of ./dev test board, inside the Arm machine. Usage: run.sh PART [ARGUMENTS]
set -euo pipefail
export NPU_BUILT_TESTS=$PWD/build/arm/tests MIX_ENV=test MIX_BUILD_PATH=$PWD/build/arm/mix
# The cores take turns on one thread of the host, so a thread that spins only delays the others.
export ERL_FLAGS='+sbwt none +sbwtdcpu none +sbwtdio none' OPENBLAS_NUM_THREADS=1

# Takes the names of tests in tests/c, or runs them all.
part_c() {
  local name names=("$@") failed=()
  (($#)) || mapfile -t names < <(basename --suffix=_test.c tests/c/*_test.c)
  for name in "${names[@]}"; do
    echo "c.$name"
    if [[ $name != models ]]; then
      "$NPU_BUILT_TESTS/c/c_${name}_test" || failed+=("$name")
    elif [[ -v NPU_TEST_DATA ]]; then
      "$NPU_BUILT_TESTS/c/c_models_test" mlperf_tiny_kws || failed+=("$name")
    fi
  done
  echo "${#names[@]} C tests, ${#failed[@]} failed ${failed[*]}"
  ((${#failed[@]} == 0))
}

part_elixir() {
  mix test --no-compile --warnings-as-errors --exclude compiler --exclude isa \
    --include model:mlperf_tiny_kws_int8 "$@" | tee /tmp/elixir.log
}

part_release() {
  mix release --no-compile --quiet --path /tmp/release
  rm -r "$MIX_BUILD_PATH/lib"
  /tmp/release/bin/cix_p1_tpu eval 'Code.eval_file("tests/board/release.exs")'
}

part_python() {
  python3 -m pytest -q -rfEs -k 'not test_model_matches_its_recording or mlperf_tiny_kws' "$@"
}

"part_$1" "${@:2}"
