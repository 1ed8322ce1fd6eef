file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(npu SHARED ${sources})
add_library(npu::npu ALIAS npu)
target_link_libraries(npu PRIVATE npu_core)
target_include_directories(npu PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
                                      $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_definitions(npu PRIVATE NPU_VERSION_TEXT="${PROJECT_VERSION}")
set_target_properties(npu PROPERTIES SOVERSION 1)
if(APPLE)
  # This needs no nodelete, since dyld never unloads a library that has thread-local variables.
  target_link_options(npu PRIVATE LINKER:-exported_symbols_list,${CMAKE_CURRENT_SOURCE_DIR}/npu.exports)
  set_target_properties(npu PROPERTIES LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/npu.exports)
else()
  # nodelete: our threads outlive the purge of a NIF that loaded us.
  target_link_options(npu PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/npu.map
                      LINKER:-z,nodelete)
  # Clang leaves a sanitizer's runtime to the program.
  if(NOT NPU_SANITIZE)
    target_link_options(npu PRIVATE LINKER:--no-undefined)
  endif()
  set_target_properties(npu PROPERTIES LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/npu.map)
endif()

get_property(helpers GLOBAL PROPERTY NPU_HELPERS)
add_dependencies(npu ${helpers})

# A binding installs its own copy of the library and its helpers, and nothing else of ours.
if(NPU_BUILD_PYTHON OR NPU_BUILD_ELIXIR)
  return()
endif()

include(CMakePackageConfigHelpers)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/npu)
install(TARGETS npu EXPORT npu)
npu_install_helpers(${CMAKE_INSTALL_LIBDIR})
install(FILES include/npu.h TYPE INCLUDE)
install(EXPORT npu NAMESPACE npu:: FILE npu-config.cmake DESTINATION ${package_folder})
write_basic_package_version_file(npu-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/npu-config-version.cmake DESTINATION ${package_folder})

# Relative to the file itself, so that an installed tree can be moved.
file(RELATIVE_PATH prefix_from_pkgconfig ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
     ${CMAKE_INSTALL_PREFIX})
configure_file(npu.pc.in npu.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/npu.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
