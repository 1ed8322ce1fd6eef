# HDF5 is linked into this program alone. Without it, graphs that are built in memory still run.
option(NPU_HDF5 "Read and write NIR files, if HDF5 is installed" ON)
option(NPU_HDF5_STATIC "Link Debian's static HDF5, if it is installed" OFF)

# A cross build's search may reach the host's folders, and its linker refuses what it finds there.
function(npu_check_library_links result library)
  try_compile(links SOURCE_FROM_CONTENT empty.c "int main(void) { return 0; }"
              LINK_LIBRARIES ${library} NO_CACHE)
  set(${result} ${links} PARENT_SCOPE)
endfunction()

if(NPU_HDF5)
  # CMake's own FindHDF5 asks the host's h5cc, and so would hand a cross build the host's library.
  find_path(NPU_HDF5_INCLUDE_DIR hdf5.h PATH_SUFFIXES hdf5/serial)
  find_library(NPU_HDF5_LIBRARY NAMES hdf5_serial hdf5 PATH_SUFFIXES hdf5/serial
               VALIDATOR npu_check_library_links)
endif()
if(NOT (NPU_HDF5 AND NPU_HDF5_INCLUDE_DIR AND NPU_HDF5_LIBRARY))
  npu_installation(command libhdf5-dev hdf5)
  set(remedy "install it: ${command}")
  if(CMAKE_CROSSCOMPILING)
    set(remedy "add it to the target's sysroot.")
  endif()
  message(NOTICE "Building without HDF5, so NIR files cannot be read or written. For them, ${remedy}")
  return()
endif()

# The shared library loads some 30 others, for a network driver that static linking leaves out.
set(hdf5_libraries ${NPU_HDF5_LIBRARY})
if(NPU_HDF5_STATIC)
  foreach(name hdf5_serial sz aec z)
    find_library(NPU_STATIC_${name} lib${name}.a)
    list(APPEND archives ${NPU_STATIC_${name}})
  endforeach()
  if(NOT archives MATCHES NOTFOUND)
    set(hdf5_libraries ${archives})
  endif()
endif()

# With its own document.cc, it need not link the unit that holds every importer.
npu_add_helper(npu-hdf5 ../document.cc main.cc reader.cc support.cc writer.cc)
target_include_directories(npu-hdf5 SYSTEM PRIVATE ${NPU_HDF5_INCLUDE_DIR})
target_link_libraries(npu-hdf5 PRIVATE npu_core ${hdf5_libraries})
set_property(SOURCE ../file.cc TARGET_DIRECTORY npu_core APPEND PROPERTY COMPILE_DEFINITIONS NPU_HAS_HDF5)
