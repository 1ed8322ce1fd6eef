# For clang-tidy and the Arm machine. Elsewhere the tests build their own copy, with build.sh.
file(GLOB delegate_sources CONFIGURE_DEPENDS *.cc)
add_library(test_delegate MODULE EXCLUDE_FROM_ALL ${delegate_sources})
target_include_directories(test_delegate PRIVATE ${PROJECT_SOURCE_DIR}/core)
target_compile_options(test_delegate PRIVATE -O1 -Wno-missing-field-initializers)
set_target_properties(test_delegate PROPERTIES UNITY_BUILD_MODE BATCH)
