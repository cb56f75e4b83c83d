cmake_minimum_required(VERSION 3.21...3.31)
project(hqnn_bench LANGUAGES CXX)

find_package(benchmark REQUIRED)
find_package(hqnn 0.1 REQUIRED CONFIG)

add_executable(hqnn_bench kernels.cpp)
target_link_libraries(hqnn_bench PRIVATE hqnn::core benchmark::benchmark)
