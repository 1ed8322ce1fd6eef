find_program(NPU_FLATC flatc NO_CMAKE_FIND_ROOT_PATH)
if(NOT NPU_FLATC)
  npu_fail_without(flatc flatbuffers-compiler flatbuffers)
endif()
set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
foreach(folder formats/tflite metadata)
  list(APPEND schemas ${generated}/${folder}/schema_generated.h)
  add_custom_command(
    OUTPUT ${generated}/${folder}/schema_generated.h
    COMMAND ${NPU_FLATC} --cpp --scoped-enums --reflect-types -o ${generated}/${folder}
            ${CMAKE_CURRENT_SOURCE_DIR}/${folder}/schema.fbs
    DEPENDS ${folder}/schema.fbs)
endforeach()
add_custom_target(npu_schemas DEPENDS ${schemas})

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
file(GLOB_RECURSE microkernel_sources CONFIGURE_DEPENDS backends/cpu/microkernels/*.cc)
list(REMOVE_ITEM sources ${microkernel_sources})
# A folder named helper holds a program of its own.
list(FILTER sources EXCLUDE REGEX "/helper/[^/]+$")

find_package(Threads REQUIRED)
add_library(npu_core STATIC ${sources})
add_dependencies(npu_core npu_schemas)
target_include_directories(npu_core PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_include_directories(npu_core SYSTEM PRIVATE ${generated})
# Attributes and steps are written with designated initializers that leave the defaults out.
target_compile_options(npu_core PUBLIC -Wno-missing-field-initializers)
# The time goes in the microkernels; -O3 here would only make the library larger and slower to build.
target_compile_options(npu_core PUBLIC $<$<CONFIG:Release>:-O2>)
target_link_libraries(npu_core PUBLIC Threads::Threads ${CMAKE_DL_LIBS})
npu_use_headers(npu_core flatbuffers/flatbuffers.h libflatbuffers-dev)
npu_use_headers(npu_core protozero/pbf_reader.hpp libprotozero-dev)
npu_use_headers(npu_core rapidjson/reader.h rapidjson-dev)
npu_use_zlib(npu_core)
# Else its parser of numbers in strings, which we never call, would need FlatBuffers' library.
target_compile_definitions(npu_core PRIVATE FLATBUFFERS_LOCALE_INDEPENDENT=0)

npu_add_helper(npu-worker backends/isolated/helper/main.c)
target_link_libraries(npu-worker PRIVATE ${CMAKE_DL_LIBS})
# A sanitizer looks for the C++ runtime at start-up, before libnpu would bring it.
if(NPU_SANITIZE)
  set_target_properties(npu-worker PROPERTIES LINKER_LANGUAGE CXX)
  target_link_options(npu-worker PRIVATE LINKER:--no-as-needed)
endif()

# Nearly every file includes these, and parsing them is a third of a build without unity.
if(NOT CMAKE_UNITY_BUILD)
  target_precompile_headers(npu_core PRIVATE <algorithm> <any> <functional> <memory> <optional>
                                             <span> <string> <vector>)
endif()

# Parsing headers would be most of the build's time, so related files are compiled as one.
set_target_properties(npu_core PROPERTIES UNITY_BUILD_MODE GROUP)
# A folder that is named later takes its files from one that is named earlier.
file(GLOB operator_folders LIST_DIRECTORIES true RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} backends/cpu/ops/*)
list(FILTER operator_folders EXCLUDE REGEX "[.]")
foreach(group base process ir formats formats/lowering formats/onnx passes runtime metadata vision backends
              backends/cpu ${operator_folders})
  file(GLOB_RECURSE members ${group}/*.cc)
  string(MAKE_C_IDENTIFIER ${group} name)
  set_source_files_properties(${members} PROPERTIES UNITY_GROUP ${name})
endforeach()
# These run once for a load, or wait on other processes, so they are built for size.
# An option on a source file would take it out of its group, so it goes on the group's own file.
foreach(name formats formats_lowering formats_onnx metadata passes backends)
  set_source_files_properties(
    ${CMAKE_CURRENT_BINARY_DIR}/CMakeFiles/npu_core.dir/Unity/unity_${name}_cxx.cxx
    PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-Os>)
endforeach()

include(${PROJECT_SOURCE_DIR}/cmake/microkernels.cmake)
function(npu_add_isa isa)
  npu_compile_microkernels(${ARGV})
  target_sources(npu_core PRIVATE $<TARGET_OBJECTS:npu_${isa}>)
endfunction()

npu_add_isa(portable BYTES 16)
# For the float operators of quantized models, on CPUs that have only the portable kernels.
npu_add_isa(software_fma BYTES 16 FLAGS -DNPU_SOFTWARE_FMA BASE portable
            FAMILIES compressed float_linear float_unary lstm resize rows)
if(NPU_ARCH STREQUAL x86_64)
  set(avx512_flags ${NPU_X86_FLAGS} -DNPU_AVX512 -mavx512f -mavx512bw -mavx512dq -mavx512vl
                   -mtune=skylake-avx512 -mprefer-vector-width=512)
  npu_add_isa(avx2 BYTES 32 FLAGS ${NPU_X86_FLAGS} -DNPU_AVX2 -mtune=haswell)
  npu_add_isa(avxvnni BYTES 32 FLAGS ${NPU_X86_FLAGS} -DNPU_AVX2 -mtune=haswell -mavxvnni -DNPU_VNNI
              BASE avx2 FAMILIES block_linear int16_linear int8_linear)
  npu_add_isa(avx512 BYTES 64 FLAGS ${avx512_flags})
  npu_add_isa(avx512vnni BYTES 64 FLAGS ${avx512_flags} -mavx512vnni -DNPU_VNNI
              BASE avx512 FAMILIES block_linear int16_linear int8_linear)
  target_compile_definitions(npu_core PRIVATE NPU_HAS_X86_KERNELS)
elseif(NPU_ARCH STREQUAL aarch64)
  # GCC's first scheduling pass would hoist loads until a tile's accumulators no longer fit the
  # registers. Link-time optimization would part the encoded instructions from their symbols.
  set(neon_flags -DNPU_NEON -fno-lto $<$<CXX_COMPILER_ID:GNU>:-fno-schedule-insns>)
  npu_add_isa(neon BYTES 16 FLAGS ${neon_flags})
  npu_add_isa(dotprod BYTES 16 FLAGS ${neon_flags} -DNPU_DOTPROD
              BASE neon FAMILIES block_linear int8_linear)
  npu_add_isa(i8mm BYTES 16 FLAGS ${neon_flags} -DNPU_I8MM
              BASE neon FAMILIES block_linear int8_linear)
  target_compile_definitions(npu_core PRIVATE NPU_HAS_ARM_KERNELS)
endif()

add_subdirectory(formats/nir/helper)
