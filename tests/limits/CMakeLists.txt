# These replace glibc's allocator, which a sanitizer does not allow, and are too slow to emulate.
if(NOT NPU_HAS_GLIBC OR NPU_SANITIZE OR CMAKE_CROSSCOMPILING)
  return()
endif()
set(CMAKE_UNITY_BUILD OFF)

add_executable(limits_faults_test faults_test.c faults.c)
target_include_directories(limits_faults_test PRIVATE ../c)
target_link_libraries(limits_faults_test PRIVATE c_test_support ${CMAKE_DL_LIBS})
target_compile_definitions(limits_faults_test PRIVATE NPU_ROOT="${PROJECT_SOURCE_DIR}"
                           $<$<TARGET_EXISTS:npu-hdf5>:NPU_HAS_HDF5>)
add_test(NAME limits.faults COMMAND limits_faults_test)
set_tests_properties(limits.faults PROPERTIES TIMEOUT 600)
