set(NPU_X86_FLAGS "-mavx2;-mfma;-mf16c;-mbmi2;-DNPU_X86" CACHE INTERNAL "")

# Makes the object library npu_${isa}: the microkernels, for vectors of BYTES and with FLAGS. With
# a BASE it has only the FAMILIES that are named, and takes the others from that instruction set.
function(npu_compile_microkernels isa)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "BYTES;BASE" "FLAGS;FAMILIES")
  set(folder ${PROJECT_SOURCE_DIR}/core/backends/cpu/microkernels)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cc)
  file(GLOB linear_sources ${folder}/gemm/*_linear.cc)
  set_source_files_properties(${sources} PROPERTIES UNITY_GROUP others)
  set_source_files_properties(${linear_sources} PROPERTIES UNITY_GROUP linear)
  if(arg_BASE)
    list(JOIN arg_FAMILIES | names)
    list(FILTER sources INCLUDE REGEX "/(microkernels|${names})[.]cc$")
  else()
    set(arg_BASE ${isa})
  endif()

  add_library(npu_${isa} OBJECT ${sources})
  set_target_properties(npu_${isa} PROPERTIES UNITY_BUILD_MODE GROUP)
  target_include_directories(npu_${isa} PRIVATE ${PROJECT_SOURCE_DIR}/core)
  target_compile_definitions(npu_${isa} PRIVATE NPU_ISA=${isa} NPU_BASE_ISA=${arg_BASE}
                                                NPU_VECTOR_BYTES=${arg_BYTES})
  # They are optimized even in a debug build, since they rely on inlining.
  target_compile_options(npu_${isa} PRIVATE -O2 -fno-math-errno -Wno-psabi ${arg_FLAGS}
                                            ${NPU_MICROKERNEL_FLAGS})
endfunction()
