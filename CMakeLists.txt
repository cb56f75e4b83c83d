cmake_minimum_required(VERSION 3.21...3.31)
file(STRINGS pyproject.toml version_line REGEX "^version = ")  # one version, with or without Python
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version_line}")
project(hqnn VERSION ${version} LANGUAGES CXX)

option(HQNN_WERROR "Treat compiler warnings as errors" OFF)

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)
find_package(Threads REQUIRED)
find_package(Eigen3 3.4 REQUIRED CONFIG PATH_SUFFIXES cmeel.prefix/share/eigen3/cmake)

set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
add_compile_options(-Wall -Wextra $<$<BOOL:${HQNN_WERROR}>:-Werror>)

file(GLOB core_sources CONFIGURE_DEPENDS cpp/src/*.cpp)
add_library(hqnn_core STATIC ${core_sources})
add_library(hqnn::core ALIAS hqnn_core)
set_target_properties(hqnn_core PROPERTIES EXPORT_NAME core)
target_compile_features(hqnn_core PUBLIC cxx_std_20)
target_include_directories(hqnn_core PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/cpp/include> $<INSTALL_INTERFACE:include>)
target_link_libraries(hqnn_core PRIVATE Threads::Threads $<BUILD_INTERFACE:Eigen3::Eigen>)
# The renamed namespace keeps the linker from merging this Eigen with a consumer's, which may have
# been compiled for another instruction set.
target_compile_definitions(hqnn_core PRIVATE EIGEN_MPL2_ONLY Eigen=hqnn_eigen)

file(GLOB kernel_sources CONFIGURE_DEPENDS cpp/src/kernels/*.cpp)
function(hqnn_instruction_set name vector_bytes)
  add_library(hqnn_${name} OBJECT ${kernel_sources})
  target_compile_features(hqnn_${name} PRIVATE cxx_std_20)
  target_compile_definitions(hqnn_${name} PRIVATE HQNN_ISA=${name} HQNN_VECTOR_BYTES=${vector_bytes})
  target_compile_options(hqnn_${name} PRIVATE -fno-lto -fno-math-errno -ffp-contract=fast ${ARGN})
  target_sources(hqnn_core PRIVATE $<TARGET_OBJECTS:hqnn_${name}>)
endfunction()
hqnn_instruction_set(baseline 16)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64" AND NOT CMAKE_OSX_ARCHITECTURES MATCHES "arm64")
  hqnn_instruction_set(avx2 32 -mavx2 -mfma)
  hqnn_instruction_set(avx512 64 -mavx512f -mfma)
endif()

if(SKBUILD)  # a plain CMake build never looks for Python
  find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
  find_package(pybind11 CONFIG REQUIRED)
  file(GLOB binding_sources CONFIGURE_DEPENDS cpp/bindings/*.cpp cpp/engine/*.cpp)
  pybind11_add_module(_core NO_EXTRAS ${binding_sources})  # LTO would mix the instruction sets
  target_include_directories(_core PRIVATE cpp)
  target_link_libraries(_core PRIVATE hqnn::core)
  install(TARGETS _core DESTINATION .)
endif()

set(config_dir ${CMAKE_INSTALL_LIBDIR}/cmake/hqnn)
write_basic_package_version_file(hqnnConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(TARGETS hqnn_core EXPORT hqnn)
install(DIRECTORY cpp/include/ DESTINATION include)
install(EXPORT hqnn NAMESPACE hqnn:: FILE hqnnTargets.cmake DESTINATION ${config_dir})
install(FILES cpp/cmake/hqnnConfig.cmake ${PROJECT_BINARY_DIR}/hqnnConfigVersion.cmake
  DESTINATION ${config_dir})
