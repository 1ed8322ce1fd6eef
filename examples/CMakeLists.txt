cmake_minimum_required(VERSION 3.25)
project(classify C)

find_package(npu REQUIRED)
add_executable(classify classify.c)
target_link_libraries(classify PRIVATE npu::npu)

add_executable(nir_inspect nir_inspect.c)
target_link_libraries(nir_inspect PRIVATE npu::npu)
target_compile_definitions(nir_inspect PRIVATE NIR_SAMPLE="${PROJECT_SOURCE_DIR}/nir_sample.nir")
