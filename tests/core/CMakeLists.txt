file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(core_tests ${sources})
target_link_libraries(core_tests PRIVATE npu_core)
target_compile_options(core_tests PRIVATE -O1)
target_compile_definitions(core_tests PRIVATE DOCTEST_CONFIG_SUPER_FAST_ASSERTS
                                              NPU_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
npu_use_headers(core_tests doctest/doctest.h doctest-dev)
add_test(NAME core COMMAND core_tests)
