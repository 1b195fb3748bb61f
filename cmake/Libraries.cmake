# The libraries that the build cannot do without. One message names all that are missing, because somebody who runs
# `pip install` would otherwise meet them one by one.
find_package(Threads REQUIRED)
# glibc has iconv, but in a conda environment the header may be GNU libiconv's, which needs that library.
find_package(Iconv REQUIRED)
find_package(fmt QUIET)
find_package(tl-expected QUIET)
find_package(nlohmann_json QUIET)
find_package(tomlplusplus QUIET)
# Only Boost.Math's headers are needed, and conda-forge's come without a CMake package.
find_path(BOOST_MATH_INCLUDE_DIR boost/math/distributions/students_t.hpp)
find_path(PCRE2_INCLUDE_DIR pcre2.h)
find_library(PCRE2_LIBRARY pcre2-8)
find_path(NCURSES_INCLUDE_DIR curses.h)

# The last arguments are the condition under which the library is there.
function(gputare_need name debian)
  if(NOT (${ARGN}))
    set(missing_names ${missing_names} ${name} PARENT_SCOPE)
    set(missing_debian "${missing_debian} ${debian}" PARENT_SCOPE)
  endif()
endfunction()

gputare_need(fmt libfmt-dev fmt_FOUND)
gputare_need(tl::expected libexpected-dev tl-expected_FOUND)
gputare_need(nlohmann/json nlohmann-json3-dev nlohmann_json_FOUND)
gputare_need(toml++ libtomlplusplus-dev tomlplusplus_FOUND)
gputare_need(Boost.Math libboost-math-dev BOOST_MATH_INCLUDE_DIR)
gputare_need(PCRE2 libpcre2-dev PCRE2_INCLUDE_DIR AND PCRE2_LIBRARY)
gputare_need(ncurses libncurses-dev NCURSES_INCLUDE_DIR)
if(missing_names)
  list(JOIN missing_names ", " names)
  message(FATAL_ERROR "gputare is built from C++, and these libraries are missing: ${names}\n"
    " On Debian or Ubuntu: sudo apt install${missing_debian}\n"
    " Or, without root: conda install -c conda-forge gxx=14 cmake fmt cpp-expected nlohmann_json tomlplusplus libboost-headers ncurses pcre2\n"
    "                   export CMAKE_PREFIX_PATH=$CONDA_PREFIX\n"
    "A wheel needs none of them. docs/guides/install.md has every way to install gputare.")
endif()
