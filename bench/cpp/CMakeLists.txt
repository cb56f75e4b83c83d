cmake_minimum_required(VERSION 3.21...3.31)
project(hqnn_bench LANGUAGES CXX)

find_package(benchmark REQUIRED)
find_package(Eigen3 3.4 REQUIRED CONFIG)
find_package(OpenMP REQUIRED)
find_package(hqnn 0.1 REQUIRED CONFIG)

add_executable(hqnn_bench kernels.cpp rivals.cpp)
set_source_files_properties(rivals.cpp PROPERTIES COMPILE_OPTIONS "-march=native;-ffast-math")
target_link_libraries(hqnn_bench PRIVATE hqnn::core benchmark::benchmark Eigen3::Eigen
                                         OpenMP::OpenMP_CXX)
