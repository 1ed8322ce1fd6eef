# The microkernels have no branch worth finding, and counters would slow their loops.
foreach(target npu_core npu)
  target_compile_options(${target} PRIVATE -fsanitize-coverage=inline-8bit-counters,pc-table)
endforeach()

# The schema again, as objects that can be changed, and in a namespace of its own.
set(schema ${PROJECT_SOURCE_DIR}/core/formats/tflite/schema.fbs)
add_custom_command(
  OUTPUT editable_generated.h
  COMMAND sed s/npu.tflite.schema/npu.fuzz.schema/ ${schema} > editable.fbs
  COMMAND ${NPU_FLATC} --cpp --scoped-enums --gen-object-api editable.fbs
  DEPENDS ${schema})

file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(npu_fuzz ${sources} editable_generated.h $<TARGET_OBJECTS:npu>)
target_include_directories(npu_fuzz PRIVATE ${PROJECT_SOURCE_DIR}/capi/include)
target_include_directories(npu_fuzz SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_compile_definitions(npu_fuzz PRIVATE NPU_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
                                            FLATBUFFERS_LOCALE_INDEPENDENT=0)
npu_use_headers(npu_fuzz flatbuffers/flatbuffers.h libflatbuffers-dev)
npu_use_headers(npu_fuzz protozero/pbf_reader.hpp libprotozero-dev)
target_link_libraries(npu_fuzz PRIVATE npu_core)
# helpers_in_process.cc comes before the library, and so its definitions are the ones taken.
target_link_options(npu_fuzz PRIVATE -fsanitize=fuzzer LINKER:--allow-multiple-definition)
# The targets are not what is tested.
set_source_files_properties(${sources} PROPERTIES UNITY_GROUP targets)
set_source_files_properties(mutate_onnx.cc mutate_tflite.cc PROPERTIES UNITY_GROUP mutators)
set_target_properties(npu_fuzz PROPERTIES UNITY_BUILD_MODE GROUP)
target_compile_options(npu_fuzz PRIVATE -fno-sanitize=all)
