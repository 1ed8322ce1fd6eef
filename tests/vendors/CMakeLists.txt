# For clang-tidy. The tests build their own copies.
add_library(vendor_shims OBJECT EXCLUDE_FROM_ALL xnnpack_shim.cc zhouyi_shim.c)
target_include_directories(vendor_shims PRIVATE ${PROJECT_SOURCE_DIR}/core)
