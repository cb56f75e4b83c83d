# hqnn/hqnn.hpp must include every other public header.
file(READ ${include_dir}/hqnn/hqnn.hpp umbrella)
file(GLOB headers RELATIVE ${include_dir} ${include_dir}/hqnn/*.hpp)
list(REMOVE_ITEM headers hqnn/hqnn.hpp)
foreach(header IN LISTS headers)
  if(NOT umbrella MATCHES "#include \"${header}\"")
    message(SEND_ERROR "hqnn/hqnn.hpp does not include ${header}")
  endif()
endforeach()
