# Each kernel object must export its table and nothing else. Of a symbol that two instruction sets
# share, the linker keeps one copy, which some CPU may be unable to run.
if(NOT objects)
  message(FATAL_ERROR "no objects to check")
endif()
foreach(object IN LISTS objects)
  execute_process(COMMAND ${nm} -g --defined-only --demangle ${object}
    OUTPUT_VARIABLE symbols COMMAND_ERROR_IS_FATAL ANY)
  # A pointer to the exception handler is data, and the same for every instruction set.
  string(REGEX REPLACE "[0-9a-f]+ V DW\\.ref\\.[_a-z0-9]+\n" "" symbols "${symbols}")
  if(NOT symbols MATCHES "^[0-9a-f]+ [DRS] hqnn::kernels::[A-Za-z]+::${isa}\n$")
    message(SEND_ERROR "${object} must export only its table, but exports:\n${symbols}")
  endif()
endforeach()
