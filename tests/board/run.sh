#!/usr/bin/env bash
# Runs one part of ./dev test board, inside the Arm machine. Usage: run.sh PART [ARGUMENTS]
set -euo pipefail
export NPU_BUILT_TESTS=$PWD/build/arm/tests MIX_ENV=test MIX_BUILD_PATH=$PWD/build/arm/mix
# The cores take turns on one thread of the host, so a thread that spins only delays the others.
export ERL_FLAGS='+sbwt none +sbwtdcpu none +sbwtdio none' OPENBLAS_NUM_THREADS=1

# Takes the names of tests in tests/c, or runs them all.
part_c() {
  local name names=("$@") failed=()
  (($#)) || mapfile -t names < <(basename --suffix=_test.c tests/c/*_test.c | grep -vx models)
  for name in "${names[@]}"; do
    "$NPU_BUILT_TESTS/c/c_${name}_test" &>/tmp/c.log || { cat /tmp/c.log && failed+=("$name"); }
  done
  echo "${#names[@]} C tests, ${#failed[@]} failed ${failed[*]}"
  ((${#names[@]} > 0 && ${#failed[@]} == 0))
}

# The recorded models carry the tag `isa`.
part_elixir() {
  mix test --no-compile --warnings-as-errors --exclude compiler --exclude isa \
    --include model:mlperf_tiny_kws_int8 "$@" | tee /tmp/elixir.log
  # Mix succeeds when it has run no test. Its summary is like "9 tests, 0 failures, 2 excluded".
  awk -v RS='[,\n]' '/^ ?[0-9]+ tests?$/ { ran += $1 } /^ [0-9]+ (excluded|skipped)$/ { ran -= $1 }
    END { exit ran <= 0 }' /tmp/elixir.log
}

part_release() {
  mix release --no-compile --quiet --path /tmp/release
  /tmp/release/bin/cix_p1_tpu eval 'Code.eval_file("tests/board/release.exs")'
}

run_pytest() { python3 -m pytest -q -rfEs -p no:cacheprovider "$@"; }

part_python() { run_pytest -m 'not shared' --ignore-glob='*/test_cli*' "$@"; }

part_cli() { run_pytest -m 'not shared' tests/python/test_cli*.py "$@"; }

# The tests of NPU_TEST_DATA whose models are small enough.
part_recordings() {
  [[ -v NPU_TEST_DATA ]] || { echo "Skipped: NPU_TEST_DATA is not set" && return; }
  "$NPU_BUILT_TESTS/c/c_models_test" mlperf_tiny_kws
  run_pytest -m shared -k 'not test_models or mlperf_tiny_kws' \
    tests/python/test_{models,nir_documents,nir_running,nir_time_step,pickles}.py "$@"
}

part_quick() {
  part_c devices nir
  part_release
  run_pytest tests/python/test_isolation.py -k 'comes_back or survive_a_crash or starts_its_own'
}

"part_$1" "${@:2}"
