find_package(GTest REQUIRED)

# unit/FOLDER_test.cpp, or unit/FOLDER_SUBJECT_test.cpp, tests src/FOLDER. A long one goes on in a folder of its name.
file(GLOB unit_tests CONFIGURE_DEPENDS unit/*_test.cpp)
foreach(source IN LISTS unit_tests)
  get_filename_component(name "${source}" NAME_WE)
  string(REGEX MATCH "^[a-z]+" folder "${name}")
  file(GLOB rest CONFIGURE_DEPENDS "unit/${name}/*.cpp")
  add_executable(${name} "${source}" ${rest})
  target_link_libraries(${name} PRIVATE gputare_${folder} gputare_os gputare_warnings GTest::gtest_main)
  target_compile_definitions(${name} PRIVATE GPUTARE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
  add_test(NAME ${name} COMMAND ${name})
endforeach()

# It judges runs before and after packing.
target_link_libraries(agent_packer_test PRIVATE gputare_verdict)

add_subdirectory(fuzz)
