# The kernel tests and the recorded models on each kind of core that QEMU imitates. Emulation is
# slow, so a model runs only on the core's best instruction set, which is checked too.

function(npu_add_emulated_test cpu name label)
  add_test(NAME ${cpu}.${name} COMMAND ${ARGN})
  set_tests_properties(${cpu}.${name} PROPERTIES ENVIRONMENT QEMU_CPU=${cpu} LABELS ${label}
                       SKIP_RETURN_CODE 77 TIMEOUT 3000)
endfunction()

function(npu_emulate cpu best_isa)
  npu_add_emulated_test(${cpu} models whole c_models_test * ${best_isa})
  npu_add_emulated_test(${cpu} core whole core_tests)
  npu_add_emulated_test(${cpu} small_models quick c_models_test mlperf_tiny ${best_isa})
endfunction()

if(NPU_ARCH STREQUAL aarch64)
  npu_emulate(max i8mm)
  npu_emulate(cortex-a76 dotprod)
  npu_emulate(cortex-a53 neon)
elseif(CMAKE_SYSTEM_PROCESSOR STREQUAL arm)
  npu_emulate(cortex-a7 portable)
else()
  npu_emulate(max portable)
endif()
