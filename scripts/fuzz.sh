# shellcheck shell=bash
# The build with AddressSanitizer and UndefinedBehaviorSanitizer, and the fuzzers of tests/fuzz.

fuzz_folder=$PWD/build/fuzz
fuzz_seeds=$fuzz_folder/seeds
# Each with the number of cases in its quick pass.
fuzz_targets=(tflite:8000 onnx:8000 nir:2000 builder:2000 worker:1000 calls:1000 labels:10000)
# The entropic schedule, and a search for leaks after each case and not only at the end, would take
# most of the time. Constant folding may take seconds by its own limit. The sanitizer, not
# libFuzzer, refuses large blocks, as a full machine would.
fuzz_flags=(-entropic=0 -detect_leaks=0 -print_funcs=0
  -timeout=60 -max_len=32768 -rss_limit_mb=3072 -malloc_limit_mb=2000000000)

build_sanitized() {
  need clang-14 libclang-rt-14-dev llvm-14
  step "Building with Clang, AddressSanitizer and UndefinedBehaviorSanitizer"
  configure fuzz
  cmake --build "$fuzz_folder" --target "$@"
}

# Runs pytest, and keeps the small models that its tests load.
pytest_keeping_seeds() {
  "${python:?}" -m pytest -p tests.fuzz.seeds --seeds="$fuzz_seeds" "$@"
}

# For those that ./dev test and ./dev test oracle have not left behind.
collect_seeds() {
  local tests=()
  [[ -d $fuzz_seeds/tflite ]] || test_oracle
  [[ -d $fuzz_seeds/onnx ]] || tests+=(tests/onnx)
  [[ -d $fuzz_seeds/nir && -d $fuzz_seeds/labels ]] || tests+=(tests/python)
  mkdir -p "$fuzz_seeds"/{builder,worker,calls} "$fuzz_folder/findings"
  ((${#tests[@]})) || return 0
  build_library
  build_python test
  step "Collecting seeds from ${tests[*]}"
  pytest_keeping_seeds -q "${tests[@]}"
}

run_fuzzer() {
  "$fuzz_folder/tests/fuzz/npu_fuzz" --target="$1" -artifact_prefix="$fuzz_folder/findings/$1-" \
    "${fuzz_flags[@]}" "${@:2}"
}

run_passes() {
  local entry target log
  for entry; do
    target=${entry%:*}
    log=$fuzz_folder/$target.log
    if ! run_fuzzer "$target" --pass="$fuzz_seeds/$target" -runs="${entry#*:}" -len_control=0 \
      &>"$log"; then
      tail -n 80 "$log"
      return 1
    fi
    echo "$target: $(tail -n 1 "$log")"
  done
}

test_sanitized_and_fuzzed() {
  collect_seeds
  build_sanitized npu_fuzz tests/c/all
  step "Testing the C ABI under the sanitizers"
  # The recorded models take a sanitizer too long on the reference kernels.
  NPU_TEST_DATA='' run_ctest "$fuzz_folder/tests/c"
  step "Running the same damaged files and calls as always through each fuzz target"
  run_passes "${fuzz_targets[0]}" "${fuzz_targets[@]:4}" &
  local first=$! status=0
  run_passes "${fuzz_targets[@]:1:3}" || status=$?
  wait "$first" && return "$status"
}

# Fuzzes one target, or each in turn, for so many minutes. It stops at the first finding.
fuzz() {
  local target targets=("${fuzz_targets[@]%:*}") minutes=${2:-15}
  [[ ${1:-all} == all ]] || targets=("$1")
  collect_seeds
  build_sanitized npu_fuzz
  for target in "${targets[@]}"; do
    step "Fuzzing $target for $minutes minutes"
    mkdir -p "$fuzz_folder/corpus/$target"
    run_fuzzer "$target" -max_total_time=$((minutes * 60)) -print_final_stats=1 \
      "$fuzz_folder/corpus/$target" "$fuzz_seeds/$target"
  done
}
