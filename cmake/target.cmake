# Sets NPU_ARCH to x86_64, aarch64 or other. The compiler is asked, since CMAKE_SYSTEM_PROCESSOR is
# the host's when only CC and CXX name a cross compiler, and empty in some Nerves systems.
include(CheckCXXSymbolExists)
set(NPU_ARCH other)
foreach(arch x86_64 aarch64)
  check_cxx_symbol_exists(__${arch}__ "" NPU_TARGET_IS_${arch})
  if(NPU_TARGET_IS_${arch})
    set(NPU_ARCH ${arch})
  endif()
endforeach()
