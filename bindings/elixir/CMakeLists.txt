set(NPU_ERTS_INCLUDE_DIR "$ENV{ERTS_INCLUDE_DIR}" CACHE PATH "The folder that holds erl_nif.h")
if(NOT NPU_ERTS_INCLUDE_DIR)
  execute_process(COMMAND erl -noshell -eval "io:put_chars(code:root_dir()), halt()."
                  OUTPUT_VARIABLE erlang_root)
  set(NPU_ERTS_INCLUDE_DIR ${erlang_root}/usr/include)
endif()
if(NOT EXISTS ${NPU_ERTS_INCLUDE_DIR}/erl_nif.h)
  npu_fail_without(erl_nif.h erlang-dev erlang)
endif()

add_library(cix_p1_nif MODULE
  c_src/brief.cc
  c_src/builder.cc
  c_src/compute.cc
  c_src/context.cc
  c_src/descriptor.cc
  c_src/generator.cc
  c_src/graph.cc
  c_src/job.cc
  c_src/metadata.cc
  c_src/nif.cc
  c_src/nir.cc
  c_src/outline.cc
  c_src/prediction.cc
  c_src/report.cc
  c_src/resource.cc
  c_src/tensor.cc
  c_src/term.cc
  c_src/vision.cc)
set_target_properties(cix_p1_nif PROPERTIES PREFIX "" SUFFIX .so)
target_include_directories(cix_p1_nif SYSTEM PRIVATE ${NPU_ERTS_INCLUDE_DIR})
# The VM supplies the enif_* symbols.
target_link_options(cix_p1_nif PRIVATE $<$<PLATFORM_ID:Darwin>:LINKER:-undefined,dynamic_lookup>)

find_package(Threads REQUIRED)
target_link_libraries(cix_p1_nif PRIVATE Threads::Threads)
npu_install_binding(cix_p1_nif .)
