cmake_minimum_required(VERSION 3.21...3.31)
file(STRINGS pyproject.toml version_line REGEX "^version = ")  # one version, with or without Python
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version_line}")
project(hqnn VERSION ${version} LANGUAGES CXX)

option(HQNN_WERROR "Treat compiler warnings as errors" OFF)
option(HQNN_BUILD_TESTS "Build the C++ tests, which need GoogleTest" OFF)
option(HQNN_INSTALL "Install the library and its CMake package" ${PROJECT_IS_TOP_LEVEL})

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)
find_package(Threads REQUIRED)
find_package(Eigen3 3.4 REQUIRED CONFIG PATH_SUFFIXES cmeel.prefix/share/eigen3/cmake)

set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
add_compile_options(-Wall -Wextra $<$<BOOL:${HQNN_WERROR}>:-Werror>)
# With no build type CMake does not optimise, and the kernels would be many times slower.
add_compile_options("$<$<CONFIG:>:-O3;-DNDEBUG>")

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
set(instruction_sets)
function(hqnn_instruction_set name vector_bytes)
  add_library(hqnn_${name} OBJECT ${kernel_sources})
  target_compile_features(hqnn_${name} PRIVATE cxx_std_20)
  target_compile_definitions(hqnn_${name} PRIVATE HQNN_ISA=${name} HQNN_VECTOR_BYTES=${vector_bytes})
  target_compile_options(hqnn_${name} PRIVATE -fno-lto -fno-math-errno -ffp-contract=fast ${ARGN})
  target_sources(hqnn_core PRIVATE $<TARGET_OBJECTS:hqnn_${name}>)
  set(instruction_sets ${instruction_sets} ${name} PARENT_SCOPE)
endfunction()
hqnn_instruction_set(baseline 16)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64" AND NOT CMAKE_OSX_ARCHITECTURES MATCHES "arm64")
  hqnn_instruction_set(avx2 32 -mavx2 -mfma)
  hqnn_instruction_set(avx512 64 -mavx512f -mfma)
endif()

function(hqnn_compile_like target model)
  foreach(property COMPILE_DEFINITIONS COMPILE_FEATURES COMPILE_OPTIONS INCLUDE_DIRECTORIES)
    set_property(TARGET ${target} PROPERTY ${property} $<TARGET_PROPERTY:${model},${property}>)
  endforeach()
endfunction()

if((SKBUILD AND PROJECT_IS_TOP_LEVEL) OR HQNN_LIGHTNING_DIR)
  add_subdirectory(cpp/engine)
endif()

if(SKBUILD AND PROJECT_IS_TOP_LEVEL)  # a plain CMake build never looks for Python
  find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
  find_package(pybind11 CONFIG REQUIRED)
  file(GLOB binding_sources CONFIGURE_DEPENDS cpp/bindings/*.cpp)
  pybind11_add_module(_core NO_EXTRAS ${binding_sources})  # LTO would mix the instruction sets
  target_link_libraries(_core PRIVATE hqnn_engine)
  install(TARGETS _core DESTINATION .)
endif()

if(HQNN_BUILD_TESTS)
  enable_testing()
  add_subdirectory(cpp/tests)
endif()

if(HQNN_INSTALL)
  set(config_dir ${CMAKE_INSTALL_LIBDIR}/cmake/hqnn)
  write_basic_package_version_file(hqnnConfigVersion.cmake COMPATIBILITY SameMinorVersion)
  install(TARGETS hqnn_core EXPORT hqnn)
  install(DIRECTORY cpp/include/ DESTINATION include)
  install(EXPORT hqnn NAMESPACE hqnn:: FILE hqnnTargets.cmake DESTINATION ${config_dir})
  install(FILES cpp/cmake/hqnnConfig.cmake ${PROJECT_BINARY_DIR}/hqnnConfigVersion.cmake
    DESTINATION ${config_dir})
endif()
