# Warnings, sanitizers, and the speed of a build.
option(GPUTARE_WERROR "Treat warnings as errors" OFF)
set(GPUTARE_SANITIZE "" CACHE STRING "Sanitizers, such as address,undefined")
option(GPUTARE_SANITIZE_THREADS "ThreadSanitizer on the groups that start threads" OFF)

add_library(gputare_warnings INTERFACE)
# A designated initializer leaves the other members at their defaults on purpose.
target_compile_options(gputare_warnings INTERFACE -Wall -Wextra -Wconversion -Wno-missing-field-initializers)
if(GPUTARE_WERROR)
  target_compile_options(gputare_warnings INTERFACE -Werror)
endif()

if(GPUTARE_SANITIZE)
  add_compile_options(-fsanitize=${GPUTARE_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=${GPUTARE_SANITIZE})
endif()

# Most of the code runs once or waits in system calls, and its size is half of gputare's memory. src/CMakeLists.txt asks for
# speed where each sample is handled.
string(REPLACE -O3 -Os CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")
# The simulator's shared libraries link base/, and a precompiled header fits only files with the same flags. Without the
# second flag, g++ would inline no function that a shared library could replace.
add_compile_options(-fPIC -fno-semantic-interposition)
# g++ otherwise spends a tenth of its time collecting its own garbage.
add_compile_options("$<$<CXX_COMPILER_ID:GNU>:--param=ggc-min-heapsize=524288>")

# The shared C++ library costs each of gputare's processes 2 MiB, and a millisecond at its start. It is never fully static,
# since NVML needs glibc's dlopen.
string(COMPARE EQUAL "${CMAKE_BUILD_TYPE}" Release is_a_release)
option(GPUTARE_STATIC_CXX "Link the C++ libraries into the programs, where there is a static libstdc++" ${is_a_release})
if((GPUTARE_STATIC_CXX AND NOT GPUTARE_SANITIZE) OR GPUTARE_PORTABLE)
  include(CheckLinkerFlag)
  check_linker_flag(CXX "-static-libstdc++;-static-libgcc" GPUTARE_HAS_STATIC_CXX)
else()
  unset(GPUTARE_HAS_STATIC_CXX CACHE)
endif()

add_library(gputare_toml INTERFACE)
if(GPUTARE_HAS_STATIC_CXX)
  add_link_options(-static-libstdc++ -static-libgcc LINKER:--as-needed,--gc-sections,--exclude-libs,ALL)
  add_compile_options(-ffunction-sections -fdata-sections)
  # The shared fmt and toml++ would load the shared libstdc++ after all. fmt's header-only mode would compile it again in
  # every file, so its functions are compiled once.
  add_library(gputare_fmt STATIC "${CMAKE_CURRENT_LIST_DIR}/fmt.cpp")
  target_include_directories(gputare_fmt SYSTEM PUBLIC $<TARGET_PROPERTY:fmt::fmt,INTERFACE_INCLUDE_DIRECTORIES>)
  target_compile_options(gputare_fmt PRIVATE "$<$<CONFIG:Release>:-O2>")
  target_include_directories(gputare_toml SYSTEM INTERFACE
    $<TARGET_PROPERTY:tomlplusplus::tomlplusplus,INTERFACE_INCLUDE_DIRECTORIES>)
else()
  add_library(gputare_fmt INTERFACE)
  target_link_libraries(gputare_fmt INTERFACE fmt::fmt)
  target_link_libraries(gputare_toml INTERFACE tomlplusplus::tomlplusplus)
endif()

if(GPUTARE_PORTABLE)
  # libfuse3 has one soname here and another there, and the simulator can do without it.
  set(CMAKE_DISABLE_FIND_PACKAGE_PkgConfig ON)
endif()

find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # Without these settings ccache stores nothing that uses a precompiled header.
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_SLOPPINESS=pch_defines,time_macros "${CCACHE}")
  add_compile_options("$<$<CXX_COMPILER_ID:GNU>:-fpch-preprocess>" "$<$<CXX_COMPILER_ID:Clang>:SHELL:-Xclang -fno-pch-timestamp>")
endif()

# A folder as one file builds and lints several times as fast. -DGPUTARE_UNITY=OFF compiles each file of src/ alone, which
# makes a rebuild smaller and shows a missing include.
option(GPUTARE_UNITY "Compile each folder of src/ as one file" ON)
set(CMAKE_UNITY_BUILD ON CACHE BOOL "Compile each folder as one file")
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)

# The libraries' headers and the data model take most of a small file's time to compile, so they are compiled once.
file(CONFIGURE OUTPUT "${PROJECT_BINARY_DIR}/common_headers.cpp" CONTENT "")
add_library(gputare_common_headers OBJECT "${PROJECT_BINARY_DIR}/common_headers.cpp")
target_include_directories(gputare_common_headers PRIVATE "${PROJECT_SOURCE_DIR}/src")
target_link_libraries(gputare_common_headers PRIVATE gputare_fmt tl::expected Threads::Threads gputare_warnings)
set_target_properties(gputare_common_headers PROPERTIES UNITY_BUILD OFF EXPORT_COMPILE_COMMANDS OFF)
target_precompile_headers(gputare_common_headers PRIVATE
  <algorithm> <array> <charconv> <chrono> <cmath> <deque> <filesystem> <functional> <map> <memory> <mutex> <numeric> <optional>
  <ranges> <set> <span> <string> <thread> <variant> <vector> <fmt/format.h> <tl/expected.hpp>
  [["record/model/event.hpp"]] [["record/model/message.hpp"]] [["record/model/summary.hpp"]] [["base/os/files.hpp"]])
if(CCACHE AND CMAKE_CXX_COMPILER_LAUNCHER MATCHES CCACHE_SLOPPINESS)
  # After a change to a comment, ccache would serve the old precompiled header, in which #pragma once no longer knows that file.
  set_target_properties(gputare_common_headers PROPERTIES
    CXX_COMPILER_LAUNCHER "env;CCACHE_DEPEND=1;${CMAKE_CXX_COMPILER_LAUNCHER}")
endif()

function(gputare_use_common_headers target)
  target_precompile_headers(${target} REUSE_FROM gputare_common_headers)
endfunction()
