# The chart library is not in this repository. Without it the build goes on, and a page says that it has no charts.
find_path(GPUTARE_DYGRAPHS_DIR dygraph.min.js
  PATHS /usr/share/javascript/dygraphs /usr/local/share/javascript/dygraphs NO_DEFAULT_PATH
  DOC "The folder of dygraph.min.js 2.x, which gputare's HTML reports embed; OFF leaves the charts out")

function(gputare_sha256_in_base64 text result)
  set(digits "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/")
  string(SHA256 hex "${text}")
  set(encoded "")
  foreach(at RANGE 0 63 3)
    string(SUBSTRING "${hex}00" ${at} 3 twelve_bits)
    foreach(six_bits IN ITEMS "0x${twelve_bits} >> 6" "0x${twelve_bits} & 63")
      math(EXPR index "${six_bits}")
      string(SUBSTRING "${digits}" ${index} 1 digit)
      string(APPEND encoded "${digit}")
    endforeach()
  endforeach()
  string(SUBSTRING "${encoded}" 0 43 encoded)
  set(${result} "${encoded}=" PARENT_SCOPE)
endfunction()

# The library's own first line names its licence. The full notice is beside npm's dist, or among Debian's docs.
function(gputare_read_dygraphs result)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${GPUTARE_DYGRAPHS_DIR}/dygraph.min.js")
  file(READ "${GPUTARE_DYGRAPHS_DIR}/dygraph.min.js" library)
  string(REGEX REPLACE "//# sourceMappingURL=[^\n]*" "" library "${library}")
  foreach(file IN ITEMS LICENSE.txt ../LICENSE.txt ../../doc/libjs-dygraphs/copyright)
    if(EXISTS "${GPUTARE_DYGRAPHS_DIR}/${file}")
      file(READ "${GPUTARE_DYGRAPHS_DIR}/${file}" notice)
      string(REPLACE "*/" "* /" notice "${notice}")
      string(PREPEND library "/*\n${notice}*/\n")
      break()
    endif()
  endforeach()
  set(${result} "${library}" PARENT_SCOPE)
endfunction()

# Gives `target` the function page_files() of output/formats/page_files.hpp, over the files of `folder`.
function(gputare_embed_page target folder)
  file(GLOB scripts CONFIGURE_DEPENDS "${folder}/*.js")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${scripts} "${folder}/page.css")
  file(READ "${folder}/page.css" style)
  set(script "")
  if(GPUTARE_DYGRAPHS_DIR AND EXISTS "${GPUTARE_DYGRAPHS_DIR}/dygraph.min.js")
    gputare_read_dygraphs(script)
    foreach(file IN LISTS scripts)
      file(READ "${file}" text)
      string(APPEND script "\n${text}")
    endforeach()
  else()
    message(STATUS "No dygraph.min.js, so HTML reports will have no charts: install libjs-dygraphs, or set GPUTARE_DYGRAPHS_DIR")
  endif()
  gputare_sha256_in_base64("${script}" hash)
  file(CONFIGURE OUTPUT page_files.cpp @ONLY CONTENT [[
#include "output/formats/page_files.hpp"

gputare::output::PageFiles gputare::output::page_files() {
  const char* const style = R"embedded(@style@)embedded";
  const char* const script = R"embedded(@script@)embedded";
  return {style, script, "@hash@"};
}
]])
  target_sources(${target} PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/page_files.cpp")
  set_source_files_properties("${CMAKE_CURRENT_BINARY_DIR}/page_files.cpp" PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
endfunction()
