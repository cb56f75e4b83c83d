find_package(GTest REQUIRED)

file(GLOB test_sources CONFIGURE_DEPENDS *.cpp)
add_executable(hqnn_tests ${test_sources})
target_link_libraries(hqnn_tests PRIVATE hqnn::core GTest::gtest)
set_target_properties(hqnn_tests PROPERTIES UNITY_BUILD ON)  # parses GoogleTest only once

if(TARGET hqnn_engine)
  target_sources(hqnn_tests PRIVATE engine/run.cpp)
  target_link_libraries(hqnn_tests PRIVATE hqnn_engine)
endif()

foreach(isa IN LISTS instruction_sets)
  add_test(NAME kernels.${isa} COMMAND hqnn_tests)
  set_tests_properties(kernels.${isa} PROPERTIES ENVIRONMENT HQNN_ISA=${isa} SKIP_RETURN_CODE 77)

  # The kernels once more, with nothing inlined, so that every function they use leaves a symbol.
  set(unoptimised hqnn_${isa}_unoptimised)
  add_library(${unoptimised} OBJECT ${kernel_sources})
  hqnn_compile_like(${unoptimised} hqnn_${isa})
  target_compile_options(${unoptimised} PRIVATE -O0 -fno-sanitize=all)
  add_test(NAME exports.${isa} COMMAND ${CMAKE_COMMAND} -Dnm=${CMAKE_NM} -Disa=${isa}
    "-Dobjects=$<TARGET_OBJECTS:${unoptimised}>" -P ${CMAKE_CURRENT_SOURCE_DIR}/exports.cmake)
endforeach()

add_test(NAME umbrella_header COMMAND ${CMAKE_COMMAND} -Dinclude_dir=${PROJECT_SOURCE_DIR}/cpp/include
  -P ${CMAKE_CURRENT_SOURCE_DIR}/umbrella.cmake)
