# A toolchain file for programs that need only glibc 2.28. GPUTARE_TOOLCHAIN is the conda prefix that scripts/package makes.
if(NOT EXISTS "$ENV{GPUTARE_TOOLCHAIN}/bin")
  message(FATAL_ERROR "GPUTARE_TOOLCHAIN does not name conda-forge's compiler: use scripts/package")
endif()
set(toolchain "$ENV{GPUTARE_TOOLCHAIN}")
cmake_host_system_information(RESULT machine QUERY OS_PLATFORM)
set(CMAKE_C_COMPILER "${toolchain}/bin/${machine}-conda-linux-gnu-gcc")
set(CMAKE_CXX_COMPILER "${toolchain}/bin/${machine}-conda-linux-gnu-g++")
set(CMAKE_PREFIX_PATH "${toolchain}")
# conda-forge has no static PCRE2. Debian's calls nothing that glibc 2.28 lacks.
set(PCRE2_LIBRARY "/usr/lib/${machine}-linux-gnu/libpcre2-8.a" CACHE FILEPATH "")
set(GPUTARE_PORTABLE ON)
