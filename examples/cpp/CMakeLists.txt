cmake_minimum_required(VERSION 3.21...3.31)
project(hqnn_example LANGUAGES CXX)

set(HQNN_SOURCE_DIR "" CACHE PATH "A clone of hqnn-forge to build, in place of an installed package")
if(HQNN_SOURCE_DIR)
  add_subdirectory(${HQNN_SOURCE_DIR} hqnn)
else()
  find_package(hqnn 0.1 REQUIRED CONFIG)
endif()

add_executable(example main.cpp)
target_link_libraries(example PRIVATE hqnn::core)
