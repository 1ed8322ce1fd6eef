# Builds with one of Debian's cross compilers, such as -DNPU_TRIPLET=aarch64-linux-gnu.
if(NOT NPU_TRIPLET)
  message(FATAL_ERROR "Name the target, as in -DNPU_TRIPLET=aarch64-linux-gnu")
endif()
set(CMAKE_TRY_COMPILE_PLATFORM_VARIABLES NPU_TRIPLET)

set(CMAKE_SYSTEM_NAME Linux)
string(REGEX MATCH "^[^-]+" CMAKE_SYSTEM_PROCESSOR ${NPU_TRIPLET})
set(CMAKE_C_COMPILER ${NPU_TRIPLET}-gcc)
set(CMAKE_CXX_COMPILER ${NPU_TRIPLET}-g++)
# Else 32-bit Arm's compiler notes, all over the C++ library, how GCC 6 passed arguments.
set(CMAKE_CXX_FLAGS_INIT -Wno-psabi)
# QEMU_CPU in the environment chooses the core.
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-${CMAKE_SYSTEM_PROCESSOR} -L /usr/${NPU_TRIPLET})
