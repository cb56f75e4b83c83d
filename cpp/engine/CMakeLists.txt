# The engine: circuits on Lightning's gate kernels. It needs no Python, only the C++ sources that
# Lightning's wheel ships.
find_path(HQNN_LIGHTNING_DIR simulators/lightning_qubit/gates/GateIndices.cpp REQUIRED
  PATH_SUFFIXES pennylane_lightning/core DOC "pennylane_lightning/core of an installed Lightning")
set(qubit_dir ${HQNN_LIGHTNING_DIR}/simulators/lightning_qubit)

file(GLOB engine_sources CONFIGURE_DEPENDS *.cpp)
add_library(hqnn_engine STATIC ${engine_sources})
target_include_directories(hqnn_engine PUBLIC ${PROJECT_SOURCE_DIR}/cpp)
target_link_libraries(hqnn_engine PUBLIC hqnn::core)

include(CheckCXXCompilerFlag)
check_cxx_compiler_flag(-fcx-limited-range has_limited_range)  # no check for NaN in each product

# Of an inline function that several objects hold, the linker keeps the first copy, which may be for
# another CPU. So each instruction set has its own namespace for Lightning. For the standard
# library's functions, the sets are linked after all other code, with the widest last.
file(GLOB engine_kernel_sources CONFIGURE_DEPENDS kernels/*.cpp)
foreach(isa IN LISTS instruction_sets)
  set(kernels hqnn_engine_${isa})
  add_library(${kernels} STATIC ${engine_kernel_sources})
  hqnn_compile_like(${kernels} hqnn_${isa})
  target_compile_definitions(${kernels} PRIVATE Pennylane=hqnn_lightning_${isa})
  target_compile_options(${kernels} PRIVATE $<$<BOOL:${has_limited_range}>:-fcx-limited-range>)
  target_include_directories(${kernels} PRIVATE ${PROJECT_SOURCE_DIR}/cpp)
  target_include_directories(${kernels} SYSTEM PRIVATE
    ${HQNN_LIGHTNING_DIR}/utils ${HQNN_LIGHTNING_DIR}/gates ${qubit_dir}/gates ${qubit_dir}/utils)
  target_link_libraries(hqnn_engine PRIVATE ${kernels})
endforeach()

# GCC 12 warns of its own AVX-512 intrinsics, which leave an unused operand undefined on purpose.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  set_property(SOURCE kernels/lightning.cpp
    PROPERTY COMPILE_OPTIONS -Wno-uninitialized -Wno-maybe-uninitialized)
endif()
