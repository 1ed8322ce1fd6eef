cmake_minimum_required(VERSION 3.25)
project(classify C)

find_package(npu REQUIRED)
add_executable(classify classify.c)
target_link_libraries(classify PRIVATE npu::npu)
