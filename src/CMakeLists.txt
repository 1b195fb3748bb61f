# One static library for each folder. tests/e2e/test_layers.py checks who may include whom.
function(gputare_folder name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS "${name}/*.cpp")
  list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
  add_library(gputare_${name} STATIC ${sources})
  target_include_directories(gputare_${name} PUBLIC "${CMAKE_CURRENT_SOURCE_DIR}")
  target_link_libraries(gputare_${name} PUBLIC ${ARGN} PRIVATE gputare_warnings)
endfunction()

gputare_folder(base gputare_fmt tl::expected)

gputare_folder(model gputare_base)
gputare_folder(os gputare_base Threads::Threads)
gputare_folder(stats gputare_base)
# Only headers are needed, and conda-forge's come without a CMake package.
find_path(BOOST_MATH_INCLUDE_DIR boost/math/distributions/students_t.hpp REQUIRED)
target_include_directories(gputare_stats SYSTEM PRIVATE "${BOOST_MATH_INCLUDE_DIR}")

find_path(PCRE2_INCLUDE_DIR pcre2.h REQUIRED)
find_library(PCRE2_LIBRARY pcre2-8 REQUIRED)
gputare_folder(figures gputare_model gputare_os nlohmann_json::nlohmann_json "${PCRE2_LIBRARY}")
target_include_directories(gputare_figures SYSTEM PRIVATE "${PCRE2_INCLUDE_DIR}")

gputare_folder(driver gputare_model gputare_os ${CMAKE_DL_LIBS})
gputare_folder(process gputare_model gputare_os nlohmann_json::nlohmann_json)
gputare_folder(record gputare_model gputare_os nlohmann_json::nlohmann_json)
gputare_folder(config gputare_figures gputare_toml)
gputare_folder(ownership gputare_model)
gputare_folder(selection gputare_model)

gputare_folder(lease gputare_record)

gputare_folder(gate gputare_ownership)
gputare_folder(verdict gputare_ownership gputare_stats)
gputare_folder(logs gputare_record)
gputare_folder(keeper gputare_driver gputare_lease gputare_process gputare_record)
gputare_folder(client gputare_record)
gputare_folder(load gputare_driver gputare_record gputare_selection)
include("${PROJECT_SOURCE_DIR}/cmake/EmbedKernels.cmake")
gputare_embed_kernels(gputare_load "${CMAKE_CURRENT_SOURCE_DIR}/load/kernels")

gputare_folder(agent gputare_driver gputare_ownership gputare_process gputare_selection gputare_client gputare_keeper)
gputare_folder(crew gputare_client)
gputare_folder(report gputare_os gputare_gate gputare_verdict nlohmann_json::nlohmann_json)

# These handle each sample of a record or a log. Without the flags, g++ inlines few of their small functions.
foreach(name IN ITEMS logs verdict report)
  target_compile_options(gputare_${name} PRIVATE "$<$<CONFIG:Release>:-O3;-fno-semantic-interposition>"
                         "$<$<AND:$<CONFIG:Release>,$<CXX_COMPILER_ID:GNU>>:--param=inline-unit-growth=400>")
endforeach()

gputare_folder(exports gputare_config gputare_record gputare_report)
include("${PROJECT_SOURCE_DIR}/cmake/EmbedPage.cmake")
gputare_embed_page(gputare_exports "${CMAKE_CURRENT_SOURCE_DIR}/exports/page")

gputare_folder(run gputare_client gputare_config gputare_crew gputare_exports gputare_keeper gputare_lease gputare_process gputare_report gputare_selection)

gputare_folder(job gputare_run)
gputare_folder(health gputare_run gputare_load)
gputare_folder(monitor gputare_run)
gputare_folder(hooks gputare_monitor)
gputare_folder(validate gputare_run)
gputare_folder(experiment gputare_run)

gputare_folder(cli gputare_health gputare_experiment gputare_hooks gputare_validate gputare_job gputare_run gputare_agent gputare_keeper gputare_crew gputare_load gputare_logs CLI11::CLI11)

set_source_files_properties(cli/flag_scan.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

add_executable(gputare cli/main.cpp)
target_link_libraries(gputare PRIVATE gputare_cli gputare_warnings)
install(TARGETS gputare)
install(PROGRAMS ../packaging/slurm/gputare-prolog ../packaging/slurm/gputare-epilog TYPE BIN)

find_path(MICROHTTPD_INCLUDE_DIR microhttpd.h)
find_library(MICROHTTPD_LIBRARY microhttpd)
if(MICROHTTPD_INCLUDE_DIR AND MICROHTTPD_LIBRARY)
  add_executable(gputare-monitor monitor/server/main.cpp)
  target_include_directories(gputare-monitor SYSTEM PRIVATE "${MICROHTTPD_INCLUDE_DIR}")
  target_link_libraries(gputare-monitor PRIVATE gputare_os gputare_warnings "${MICROHTTPD_LIBRARY}")
  add_dependencies(gputare gputare-monitor)
  install(TARGETS gputare-monitor)
else()
  message(STATUS "No libmicrohttpd: gputare monitor will have --textfile, but not --listen")
endif()
