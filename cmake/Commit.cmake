# The library gputare_commit. At every build this file runs again as a script, and writes its source.
if(CMAKE_SCRIPT_MODE_FILE)
  # git archive fills this in.
  set(commit "$Format:%h$")
  if(NOT commit MATCHES "^[0-9a-f]+$")
    # Without --git-dir, an unpacked copy inside another repository would get that one's commit.
    execute_process(COMMAND git --git-dir=.git describe --always --dirty --abbrev=12 --exclude=*
      WORKING_DIRECTORY "${CMAKE_CURRENT_LIST_DIR}/.." OUTPUT_VARIABLE commit OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  endif()
  if(NOT commit MATCHES "^[0-9a-f]+(-dirty)?$")
    set(commit unknown)
  endif()
  file(CONFIGURE OUTPUT "${source}" CONTENT
    "#include \"base/commit.hpp\"\n\nstd::string_view gputare::source_commit() { return \"${commit}\"; }\n")
  return()
endif()

set(source "${PROJECT_BINARY_DIR}/commit.cpp")
add_custom_target(gputare_find_commit
  COMMAND "${CMAKE_COMMAND}" "-Dsource=${source}" -P "${CMAKE_CURRENT_LIST_FILE}" BYPRODUCTS "${source}" VERBATIM)
add_library(gputare_commit STATIC "${source}")
set_target_properties(gputare_commit PROPERTIES UNITY_BUILD OFF EXPORT_COMPILE_COMMANDS OFF)
target_include_directories(gputare_commit PRIVATE "${PROJECT_SOURCE_DIR}/src")
