if(NOT NPU_SANITIZE)
  return()
endif()
add_compile_options(-fsanitize=${NPU_SANITIZE} -fno-sanitize-recover=all -g1)
add_link_options(-fsanitize=${NPU_SANITIZE})
add_compile_definitions(NPU_SANITIZED)
if(NOT NPU_SANITIZE MATCHES "address|undefined")
  return()
endif()

# An index past a vector's size may lie within its capacity, where no sanitizer sees it.
add_compile_definitions(_GLIBCXX_ASSERTIONS)
# What these would find ends in a crash or in a report of AddressSanitizer's, and they are slow.
add_compile_options(-fno-sanitize=null,object-size,vptr)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  # The checks that it inserts set off false warnings.
  add_compile_options(-Wno-error)
else()
  # It takes a type that is hidden in libnpu for another than the program's.
  add_compile_options(-fno-sanitize=function)
  # Written out at each access of their unrolled loops, the checks take far longer to compile.
  set(NPU_MICROKERNEL_FLAGS -O1 -fno-sanitize=alignment,bounds,pointer-overflow
      -fno-sanitize-address-use-after-scope -fsanitize-address-outline-instrumentation)
endif()
