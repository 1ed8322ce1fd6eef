find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
if(NOT SKBUILD)
  execute_process(COMMAND ${Python_EXECUTABLE} -m pybind11 --cmakedir
                  OUTPUT_VARIABLE pybind11_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
endif()
find_package(pybind11 2.12 CONFIG REQUIRED)

pybind11_add_module(_native NO_EXTRAS src/builder.cc src/compute.cc src/files.cc src/generator.cc
                    src/graph.cc src/job.cc src/module.cc src/nir.cc src/outline.cc src/reports.cc
                    src/tensors.cc src/vision.cc)
npu_install_binding(_native npu)

set(NPU_THIRD_PARTY_LICENCES "" CACHE PATH "A folder with the licences of what a wheel bundles")
if(NPU_THIRD_PARTY_LICENCES)
  install(DIRECTORY ${NPU_THIRD_PARTY_LICENCES}/
          DESTINATION ${SKBUILD_METADATA_DIR}/licenses/third-party)
endif()
