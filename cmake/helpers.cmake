# Helper programs host foreign code. libnpu looks for them in its own folder, so they are built and
# installed wherever it is.

# Adds the program `name`, which starts with "npu-", from the sources that follow. If it links
# npu_core, it keeps only the parts that it calls.
function(npu_add_helper name)
  add_executable(${name} ${ARGN})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/capi)
  target_link_options(${name} PRIVATE LINKER:$<IF:$<PLATFORM_ID:Darwin>,-dead_strip,--gc-sections>)
  set_property(GLOBAL APPEND PROPERTY NPU_HELPERS ${name})
endfunction()

# Installs those of this build, or those beside a libnpu that was installed before.
function(npu_install_helpers destination)
  get_target_property(is_imported npu::npu IMPORTED)
  if(is_imported)
    get_target_property(library npu::npu LOCATION)
    cmake_path(REPLACE_FILENAME library npu-*)
    file(GLOB helpers CONFIGURE_DEPENDS LIST_DIRECTORIES false ${library})
    install(PROGRAMS ${helpers} DESTINATION ${destination})
  else()
    get_property(helpers GLOBAL PROPERTY NPU_HELPERS)
    install(TARGETS ${helpers} RUNTIME DESTINATION ${destination})
  endif()
endfunction()
