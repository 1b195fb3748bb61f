# Warnings, sanitizers, and the speed of a build.
option(GPUTARE_WERROR "Treat warnings as errors" OFF)
set(GPUTARE_SANITIZE "" CACHE STRING "Sanitizers, such as address,undefined")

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

if(GPUTARE_PORTABLE)
  # Never fully static: NVML needs glibc's dlopen.
  add_link_options(-static-libstdc++ -static-libgcc LINKER:--as-needed,--gc-sections,--exclude-libs,ALL)
  add_compile_options(-ffunction-sections -fdata-sections)
  add_compile_definitions(FMT_HEADER_ONLY)
  # libfuse3 has one soname here and another there, and the simulator can do without it.
  set(CMAKE_DISABLE_FIND_PACKAGE_PkgConfig ON)
endif()

find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER "${CCACHE}")
endif()

# A folder as one file builds and lints several times as fast. -DCMAKE_UNITY_BUILD=OFF makes a rebuild
# smaller, and checks each file's includes.
set(CMAKE_UNITY_BUILD ON CACHE BOOL "Compile each folder as one file")
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
