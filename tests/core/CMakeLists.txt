file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(core_tests ${sources})
target_link_libraries(core_tests PRIVATE npu_core)
target_compile_options(core_tests PRIVATE -O1)
set_source_files_properties(main.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON COMPILE_OPTIONS -O0)
target_compile_definitions(core_tests PRIVATE DOCTEST_CONFIG_SUPER_FAST_ASSERTS
                                              NPU_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
npu_use_headers(core_tests doctest/doctest.h doctest-dev)
add_test(NAME core COMMAND core_tests)

foreach(isa avx2 avx512)
  if(TARGET npu_${isa})
    add_test(NAME core.symbols.${isa} COMMAND_EXPAND_LISTS
             COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/isa_symbols_test.sh ${isa} "$<TARGET_OBJECTS:npu_${isa}>")
  endif()
endforeach()
