# These handle each sample of a GPU, a record or a log. The rest spends its time in system calls, or runs once.
set(optimised_groups base record judge node)

# Each unit compiles the templates that it uses anew, and related folders use the same ones. So an unoptimised build without the
# tests, which is made only once, compiles each of these lists as one unit. CI makes such a build of the packages.
option(GPUTARE_JOIN_FOLDERS "Compile related folders as one unit, in an unoptimised build without the tests" ON)
set(joined_folders "")
if(GPUTARE_JOIN_FOLDERS AND CMAKE_BUILD_TYPE STREQUAL Debug AND NOT BUILD_TESTING)
  set(joined_folders
    "record/(codec|logs|model)"
    "judge/(gate|history|metrics|ownership)"
    "node/(agent|lease|load|process|selection)"
    "node/(driver|keeper)"
    "output/(files|formats|output|run)"
    "session/(client|config|lock|queue|session|suite|workload)"
    "commands/(compare|experiment|history|report|sweep)"
    "commands/(commands|run|slurm_hooks|slurm_job)"
    "commands/(health|load|monitor|status|top|validate)")
endif()

# One static library for each group, in the order of their layers. tests/e2e/test_layers.py checks who may include whom.
function(gputare_group name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS "${name}/*.cpp")
  list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
  add_library(gputare_${name} STATIC ${sources})
  target_include_directories(gputare_${name} PUBLIC "${CMAKE_CURRENT_SOURCE_DIR}")
  target_link_libraries(gputare_${name} PUBLIC ${ARGN} PRIVATE gputare_warnings)
  if(name IN_LIST optimised_groups)
    target_compile_options(gputare_${name} PRIVATE "$<$<CONFIG:Release>:-O2;-fno-trapping-math;-fno-math-errno>")
  endif()
  # base/ lies below the data model, and need not be compiled again when that changes.
  # g++ 12 crashes if a file at -O2 uses the precompiled header, which a release makes at -Os.
  if(NOT name STREQUAL base AND NOT (is_a_release AND name IN_LIST optimised_groups))
    gputare_use_common_headers(gputare_${name})
  endif()

  # A unity build compiles each folder of a group as one file, with the folders inside it.
  set_target_properties(gputare_${name} PROPERTIES UNITY_BUILD_MODE GROUP)
  if(NOT GPUTARE_UNITY)
    set_target_properties(gputare_${name} PROPERTIES UNITY_BUILD OFF)
  endif()
  foreach(source IN LISTS sources)
    file(RELATIVE_PATH path "${CMAKE_CURRENT_SOURCE_DIR}/${name}" "${source}")
    set(folder ${name})
    if(path MATCHES "^([a-z_]+)/")
      set(folder ${CMAKE_MATCH_1})
    endif()
    foreach(folders IN LISTS joined_folders)
      if("${name}/${folder}" MATCHES "^${folders}$")
        string(MAKE_C_IDENTIFIER "${folders}" folder)
      endif()
    endforeach()
    set_source_files_properties("${source}" PROPERTIES UNITY_GROUP ${folder})
  endforeach()
endfunction()

gputare_group(base gputare_fmt tl::expected Threads::Threads)
target_include_directories(gputare_base SYSTEM PRIVATE "${BOOST_MATH_INCLUDE_DIR}")

gputare_group(record gputare_base nlohmann_json::nlohmann_json ${Iconv_LIBRARIES})

gputare_group(judge gputare_record "${PCRE2_LIBRARY}")
target_include_directories(gputare_judge SYSTEM PRIVATE "${PCRE2_INCLUDE_DIR}")

gputare_group(node gputare_judge ${CMAKE_DL_LIBS})
include("${PROJECT_SOURCE_DIR}/cmake/EmbedKernels.cmake")
gputare_embed_kernels(gputare_node "${CMAKE_CURRENT_SOURCE_DIR}/node/load/kernels")

gputare_group(output gputare_judge)
include("${PROJECT_SOURCE_DIR}/cmake/EmbedPage.cmake")
gputare_embed_page(gputare_output "${CMAKE_CURRENT_SOURCE_DIR}/output/formats/page")

gputare_group(session gputare_node gputare_output gputare_toml gputare_commit)
# Only the header of ncurses is needed, since `gputare top` loads the host's library.
gputare_group(commands gputare_session)
target_include_directories(gputare_commands SYSTEM PRIVATE "${NCURSES_INCLUDE_DIR}")
gputare_group(cli gputare_commands)

add_executable(gputare cli/main.cpp)
target_link_libraries(gputare PRIVATE gputare_cli gputare_warnings)
gputare_use_common_headers(gputare)
if(is_a_release)
  # The linker keeps the first copy of an inline function, which should be one that is optimised for speed.
  foreach(group IN LISTS optimised_groups)
    target_sources(gputare PRIVATE $<TARGET_OBJECTS:gputare_${group}>)
  endforeach()
endif()
install(TARGETS gputare)
install(PROGRAMS ../packaging/slurm/gputare-prolog ../packaging/slurm/gputare-epilog TYPE BIN)

find_path(MICROHTTPD_INCLUDE_DIR microhttpd.h)
find_library(MICROHTTPD_LIBRARY microhttpd)
if(MICROHTTPD_INCLUDE_DIR AND MICROHTTPD_LIBRARY)
  add_executable(gputare-monitor commands/monitor/server/main.cpp)
  target_include_directories(gputare-monitor SYSTEM PRIVATE "${MICROHTTPD_INCLUDE_DIR}")
  target_link_libraries(gputare-monitor PRIVATE gputare_base gputare_warnings "${MICROHTTPD_LIBRARY}")
  add_dependencies(gputare gputare-monitor)
  install(TARGETS gputare-monitor)
else()
  message(STATUS "No libmicrohttpd: gputare monitor will have --textfile, but not --listen")
endif()

# Only these groups start threads. The others keep the flags of the dev preset, so ccache has them already.
if(GPUTARE_SANITIZE_THREADS)
  foreach(target IN ITEMS gputare_base gputare_record gputare_node gputare)
    target_compile_options(${target} PRIVATE -fsanitize=thread)
    set_target_properties(${target} PROPERTIES DISABLE_PRECOMPILE_HEADERS ON)
  endforeach()
  target_link_options(gputare_base INTERFACE -fsanitize=thread)
  # The linker keeps the first copy of an inline function, which must be one that the sanitizer can see into.
  target_sources(gputare PRIVATE $<TARGET_OBJECTS:gputare_node> $<TARGET_OBJECTS:gputare_record> $<TARGET_OBJECTS:gputare_base>)
endif()
