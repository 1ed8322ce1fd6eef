# Tests of the library from outside, through npu.h alone.
find_package(Threads REQUIRED)
set(CMAKE_UNITY_BUILD OFF)

add_library(c_test_support STATIC declarations.c support.c)
target_link_libraries(c_test_support PUBLIC npu::npu Threads::Threads m $<$<PLATFORM_ID:Darwin>:iconv>)
target_compile_options(c_test_support PUBLIC -Wpedantic)
target_compile_definitions(c_test_support PUBLIC _GNU_SOURCE
                           NPU_FIXTURES="${PROJECT_SOURCE_DIR}/tests/data"
                           NPU_HEADER="${PROJECT_SOURCE_DIR}/capi/include/npu.h"
                           NPU_SAMPLE_NIR="${PROJECT_SOURCE_DIR}/examples/nir_sample.nir")

set(tests abi arguments async builder compute devices errors graph job models names nir outline
          stress struct_sizes vision)
# Sanitizers bring their own allocator and threads, and do not follow a threaded process past fork.
if(NOT NPU_SANITIZE)
  list(APPEND tests process)
  include(CheckFunctionExists)
  check_function_exists(__libc_malloc NPU_HAS_GLIBC)
  if(NPU_HAS_GLIBC)
    list(APPEND tests cores realtime)
  endif()
  if(LINUX AND NOT CMAKE_CROSSCOMPILING)
    add_test(NAME c.installed COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/installed_test.sh
                                      ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR})
  endif()
endif()

foreach(test IN LISTS tests)
  add_executable(c_${test}_test ${test}_test.c)
  target_link_libraries(c_${test}_test PRIVATE c_test_support)
  add_test(NAME c.${test} COMMAND c_${test}_test)
  set_tests_properties(c.${test} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 300)
endforeach()
target_compile_definitions(c_devices_test PRIVATE NPU_NOE_BUILD="${PROJECT_BINARY_DIR}/tests/noe")
add_dependencies(c_devices_test noe-0.5 noe-0.6 noe-3.1)
set_tests_properties(c.models PROPERTIES TIMEOUT 3000 COST 100)

if(TARGET npu-hdf5)
  target_compile_definitions(c_test_support PUBLIC NPU_HAS_HDF5)
  add_executable(nir_inspect ${PROJECT_SOURCE_DIR}/examples/nir_inspect.c)
  target_link_libraries(nir_inspect PRIVATE npu::npu)
  add_test(NAME c.nir_example COMMAND nir_inspect WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(c.nir_example PROPERTIES PASS_REGULAR_EXPRESSION
                       "r: f32.10. 4 4 4 4 4 4 4 4 [.].*v_reset: absent.*Saved and verified")
endif()
