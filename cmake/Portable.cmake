# A toolchain file for programs that need only glibc 2.28. scripts/package sets the variables: GPUTARE_TOOLCHAIN is a conda
# prefix, GPUTARE_MACHINE the processor, and GPUTARE_FOREIGN_LIBRARIES has Debian's libraries if that is not this host's.
if(NOT EXISTS "$ENV{GPUTARE_TOOLCHAIN}/bin")
  message(FATAL_ERROR "GPUTARE_TOOLCHAIN does not name conda-forge's compiler: use scripts/package")
endif()
set(toolchain "$ENV{GPUTARE_TOOLCHAIN}")
set(machine "$ENV{GPUTARE_MACHINE}")
set(debian "$ENV{GPUTARE_FOREIGN_LIBRARIES}/usr")
set(CMAKE_C_COMPILER "${toolchain}/bin/${machine}-conda-linux-gnu-gcc")
set(CMAKE_CXX_COMPILER "${toolchain}/bin/${machine}-conda-linux-gnu-g++")
set(CMAKE_PREFIX_PATH "${toolchain}")
# conda-forge has no static PCRE2. Debian's calls nothing that glibc 2.28 lacks.
set(PCRE2_LIBRARY "${debian}/lib/${machine}-linux-gnu/libpcre2-8.a" CACHE FILEPATH "")
set(GPUTARE_PORTABLE ON)
if(machine STREQUAL aarch64)
  # g++ otherwise notes, at length, each function whose arguments g++ 9 passed in another way.
  set(CMAKE_CXX_FLAGS_INIT -Wno-psabi)
endif()

cmake_host_system_information(RESULT host_machine QUERY OS_PLATFORM)
if(NOT machine STREQUAL host_machine)
  set(CMAKE_SYSTEM_NAME Linux)
  set(CMAKE_SYSTEM_PROCESSOR "${machine}")
  # The program writes its own manual pages.
  set(CMAKE_CROSSCOMPILING_EMULATOR "qemu-${machine}" -L "${toolchain}/${machine}-conda-linux-gnu/sysroot")
  set(PCRE2_INCLUDE_DIR "${debian}/include" CACHE PATH "")
  set(MICROHTTPD_INCLUDE_DIR "${debian}/include" CACHE PATH "")
  set(MICROHTTPD_LIBRARY "${debian}/lib/${machine}-linux-gnu/libmicrohttpd.so" CACHE FILEPATH "")
  # Debian's libmicrohttpd needs GnuTLS and a newer glibc. The user's system brings its own, with whatever that needs.
  set(CMAKE_EXE_LINKER_FLAGS_INIT -Wl,--allow-shlib-undefined)
endif()
