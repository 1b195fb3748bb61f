# Each file in targets/ is a part of property_test, and with GPUTARE_FUZZ a libFuzzer program too.
option(GPUTARE_FUZZ "Build the libFuzzer programs" OFF)

add_library(fuzz_settings INTERFACE)
target_include_directories(fuzz_settings INTERFACE "${PROJECT_SOURCE_DIR}/tests")
target_compile_definitions(fuzz_settings INTERFACE GPUTARE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_link_libraries(fuzz_settings INTERFACE gputare_commands gputare_warnings)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests")

if(GPUTARE_FUZZ)
  add_library(fuzz_driver OBJECT libfuzzer_main.cpp mutator.cpp target.cpp)
  target_link_libraries(fuzz_driver PUBLIC fuzz_settings)
  # The mutator's own branches must not count as coverage.
  target_compile_options(fuzz_driver PRIVATE -fno-sanitize=fuzzer-no-link)
endif()

file(GLOB sources CONFIGURE_DEPENDS targets/*.cpp)
add_executable(property_test property_test.cpp mutator.cpp target.cpp ${sources})
target_link_libraries(property_test PRIVATE fuzz_settings GTest::gtest_main)
add_test(NAME property_test COMMAND property_test)

gputare_use_common_headers(property_test)

if(GPUTARE_FUZZ)
  foreach(source IN LISTS sources)
    get_filename_component(name "${source}" NAME_WE)
    add_executable(fuzz_${name} "${source}")
    target_link_libraries(fuzz_${name} PRIVATE fuzz_driver)
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  endforeach()
endif()
