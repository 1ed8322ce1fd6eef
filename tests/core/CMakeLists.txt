file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(core_tests ${sources})
target_link_libraries(core_tests PRIVATE npu_core)
target_compile_options(core_tests PRIVATE -O1)
set_source_files_properties(main.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON COMPILE_OPTIONS -O0)
target_compile_definitions(core_tests PRIVATE DOCTEST_CONFIG_SUPER_FAST_ASSERTS
                                              NPU_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
npu_use_headers(core_tests doctest/doctest.h doctest-dev)
add_test(NAME core COMMAND core_tests)

# Lets any x86 with AVX2 run the source of avx512vnni. A sanitizer would take minutes to compile it.
if(NPU_ARCH STREQUAL x86_64 AND NPU_EMULATE_VNNI AND NOT NPU_SANITIZE)
  npu_compile_microkernels(emulated_vnni BYTES 64 FLAGS ${NPU_X86_FLAGS} -O1 -DNPU_AVX512 -DNPU_VNNI
                           -include ${CMAKE_CURRENT_SOURCE_DIR}/emulated_avx512.h)
  npu_use_headers(npu_emulated_vnni simde/simde-common.h libsimde-dev)
  # What clang-tidy would find here, it finds in avx512vnni.
  set_target_properties(npu_emulated_vnni PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  target_link_libraries(core_tests PRIVATE npu_emulated_vnni)
  target_compile_definitions(core_tests PRIVATE NPU_EMULATES_VNNI)
endif()

foreach(isa avx2 avxvnni avx512 avx512vnni)
  if(TARGET npu_${isa})
    add_test(NAME core.symbols.${isa} COMMAND_EXPAND_LISTS
             COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/isa_symbols_test.sh ${isa} "$<TARGET_OBJECTS:npu_${isa}>")
  endif()
endforeach()
