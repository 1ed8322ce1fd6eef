# The kernel tests and the recorded models on each kind of core that QEMU imitates. Emulation is
# slow, so each core runs only its best instruction set, and the models' test checks which that is.

function(npu_add_emulated_test cpu name label)
  add_test(NAME ${cpu}.${name} COMMAND ${ARGN})
  # doctest succeeds when its filter leaves nothing.
  set_tests_properties(${cpu}.${name} PROPERTIES LABELS ${label} SKIP_RETURN_CODE 77 TIMEOUT 3000
                       ENVIRONMENT "QEMU_CPU=${cpu};NPU_TEST_BEST_ISA_ONLY=1"
                       FAIL_REGULAR_EXPRESSION "test cases: +0 ")
endfunction()

# `models` is part of the names of those to run, and `test_files` lists patterns for tests/core.
function(npu_emulate cpu best_isa models test_files)
  npu_add_emulated_test(${cpu} core whole core_tests --source-file=${test_files})
  npu_add_emulated_test(${cpu} models whole c_models_test ${models} ${best_isa})
  npu_add_emulated_test(${cpu} convolutions quick core_tests --test-case=convolutions*,depthwise*)
  npu_add_emulated_test(${cpu} small_models quick c_models_test mlperf_tiny ${best_isa})
  # What ./dev recorded on the machine that runs the emulator; see onnx/reproducible.py.
  npu_add_emulated_test(${cpu} same_bits quick_and_whole c_models_test * ${best_isa})
  set_property(TEST ${cpu}.same_bits APPEND PROPERTY ENVIRONMENT
               NPU_TEST_DATA=${PROJECT_SOURCE_DIR}/build/reproducible)
endfunction()

if(NPU_ARCH STREQUAL aarch64)
  npu_emulate(cortex-a53 neon * *)
  # The other kernels of these two are neon's.
  set(layers_with_weights */linear_test.cc,*/quantized_test.cc,*/graph_test.cc)
  npu_emulate(cortex-a76 dotprod * ${layers_with_weights})
  npu_emulate(max i8mm * ${layers_with_weights})
elseif(CMAKE_SYSTEM_PROCESSOR STREQUAL arm)
  npu_emulate(cortex-a7 portable int *)
endif()
