# Gives `target` the function kernel_source() of node/load/kernel_sources.hpp, over the files of `folder`.
function(gputare_embed_kernels target folder)
  file(GLOB files CONFIGURE_DEPENDS "${folder}/*.ptx" "${folder}/*.hip")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${files})
  file(READ "${folder}/tally.ptx" tally)
  set(cases "")
  foreach(file IN LISTS files)
    get_filename_component(name "${file}" NAME)
    file(READ "${file}" text)
    string(REPLACE "#include \"tally.ptx\"" "${tally}" text "${text}")
    string(APPEND cases "  if (file == \"${name}\") return R\"kernel(${text})kernel\";\n")
  endforeach()
  file(CONFIGURE OUTPUT kernel_sources.cpp @ONLY CONTENT [[
#include "node/load/kernel_sources.hpp"

const char* gputare::load::kernel_source(std::string_view file) {
@cases@  return "";
}
]])
  target_sources(${target} PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/kernel_sources.cpp")
endfunction()
