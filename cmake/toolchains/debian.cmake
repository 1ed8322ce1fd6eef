# Builds with one of Debian's cross compilers, such as -DNPU_TRIPLET=aarch64-linux-gnu.
# CMAKE_SYSROOT names a root with the target's zlib and, for NIR files, its HDF5.
if(NOT NPU_TRIPLET)
  message(FATAL_ERROR "Name the target, as in -DNPU_TRIPLET=aarch64-linux-gnu")
endif()
set(CMAKE_TRY_COMPILE_PLATFORM_VARIABLES NPU_TRIPLET CMAKE_SYSROOT)

set(CMAKE_SYSTEM_NAME Linux)
string(REGEX MATCH "^[^-]+" CMAKE_SYSTEM_PROCESSOR ${NPU_TRIPLET})
set(CMAKE_C_COMPILER ${NPU_TRIPLET}-gcc)
set(CMAKE_CXX_COMPILER ${NPU_TRIPLET}-g++)
# Else 32-bit Arm's compiler notes, all over the C++ library, how GCC 6 passed arguments.
set(CMAKE_CXX_FLAGS_INIT -Wno-psabi)

set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
if(CMAKE_SYSROOT)
  set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
  set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
  # QEMU_CPU in the environment chooses the core.
  set(CMAKE_CROSSCOMPILING_EMULATOR qemu-${CMAKE_SYSTEM_PROCESSOR} -L ${CMAKE_SYSROOT})
endif()
