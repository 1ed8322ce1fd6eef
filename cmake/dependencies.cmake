# Sets `result` to the command that installs a package on this machine: Debian's, or Homebrew's.
function(npu_installation result debian_package formula)
  if(CMAKE_HOST_APPLE)
    set(${result} "brew install ${formula}" PARENT_SCOPE)
  else()
    set(${result} "sudo apt-get install ${debian_package}" PARENT_SCOPE)
  endif()
endfunction()

# Stops for lack of `what`. More text for the message may follow.
function(npu_fail_without what debian_package formula)
  npu_installation(command ${debian_package} ${formula})
  message(FATAL_ERROR "${what} is missing. Install it: ${command}" ${ARGN})
endfunction()

# Gives `target` one folder of the host's headers. The folder is copied alone into the build tree,
# so that a cross build never sees the rest of the host's /usr/include. GCC would resolve a link.
function(npu_use_headers target header debian_package)
  cmake_path(GET header PARENT_PATH folder)
  find_path(NPU_${folder}_ROOT ${header} PATHS /usr/include /usr/local/include /opt/homebrew/include
            NO_CMAKE_FIND_ROOT_PATH)
  if(NOT NPU_${folder}_ROOT)
    # Homebrew names each of these libraries as its folder.
    npu_fail_without(${header} ${debian_package} ${folder})
  endif()
  set(stage ${PROJECT_BINARY_DIR}/staged/${folder})
  set(root ${NPU_${folder}_ROOT})
  file(GLOB_RECURSE headers RELATIVE ${root} ${root}/${folder}/*)
  foreach(name IN LISTS headers)
    configure_file(${root}/${name} ${stage}/${name} COPYONLY)
  endforeach()
  target_include_directories(${target} SYSTEM PRIVATE ${stage})
endfunction()

# zlib is the one library that libnpu links. Every Nerves system has it, since Buildroot builds
# Erlang with it.
function(npu_use_zlib target)
  find_package(ZLIB QUIET)
  if(NOT ZLIB_FOUND)
    npu_fail_without(zlib zlib1g-dev zlib ". For a cross build, add the target's to its sysroot, "
                     "or name its prefix in ZLIB_ROOT")
  endif()
  target_link_libraries(${target} PRIVATE ZLIB::ZLIB)
endfunction()

# Installs a binding's module with its own copy of libnpu beside it, as a plain file, since wheels
# and OTP releases do not keep symbolic links.
function(npu_install_binding target destination)
  target_link_libraries(${target} PRIVATE npu::npu)
  set_target_properties(${target} PROPERTIES
                        INSTALL_RPATH "$<IF:$<PLATFORM_ID:Darwin>,@loader_path,$ORIGIN>")
  install(TARGETS ${target} LIBRARY DESTINATION ${destination})
  install(PROGRAMS $<TARGET_FILE:npu::npu> DESTINATION ${destination}
          RENAME $<TARGET_SONAME_FILE_NAME:npu::npu>)
  npu_install_helpers(${destination})
endfunction()
