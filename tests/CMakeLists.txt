find_package(GTest REQUIRED)

# unit/GROUP holds the tests of src/GROUP, which make one program.
file(GLOB groups CONFIGURE_DEPENDS LIST_DIRECTORIES true RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}/unit" unit/*)
list(FILTER groups EXCLUDE REGEX "\\.")
foreach(group IN LISTS groups)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS "unit/${group}/*.cpp")
  add_executable(${group}_test ${sources})
  target_link_libraries(${group}_test PRIVATE gputare_${group} gputare_warnings GTest::gtest_main)
  target_include_directories(${group}_test PRIVATE unit)
  target_compile_definitions(${group}_test PRIVATE GPUTARE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  set_target_properties(${group}_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
  gputare_use_common_headers(${group}_test)
  add_test(NAME ${group}_test COMMAND ${group}_test)
endforeach()

add_subdirectory(fuzz)
