# Uninstrumented programs such as Python load the library, so it and the model go without sanitizers.
function(gputare_sim_unsanitized target)
  target_include_directories(${target} PUBLIC "${PROJECT_SOURCE_DIR}")
  target_link_libraries(${target} PRIVATE gputare_warnings)
  # Their time is part of what the benchmarks measure.
  target_compile_options(${target} PRIVATE "$<$<CONFIG:Release>:-O2>")
  if(GPUTARE_SANITIZE)
    target_compile_options(${target} PRIVATE -fno-sanitize=all)
    target_link_options(${target} PRIVATE -fno-sanitize=all)
  endif()
endfunction()

file(GLOB model_sources CONFIGURE_DEPENDS model/*.cpp)
add_library(gputare_sim_model STATIC ${model_sources})
gputare_sim_unsanitized(gputare_sim_model)

# The library lies at the same place beside the executable in a build tree as in an installation,
# in a folder of its own that no loader searches. It is not under lib, which `pip install --target` drops from a wheel.
file(RELATIVE_PATH library_folder "${CMAKE_INSTALL_FULL_BINDIR}" "${CMAKE_INSTALL_FULL_LIBEXECDIR}/gputare")

file(GLOB nvml_sources CONFIGURE_DEPENDS nvml/*.cpp)
add_library(gputare_sim_nvml MODULE ${nvml_sources})
gputare_sim_unsanitized(gputare_sim_nvml)
target_link_libraries(gputare_sim_nvml PRIVATE gputare_sim_model Threads::Threads)
target_link_options(gputare_sim_nvml PRIVATE
  "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/nvml/exports.map"
  "LINKER:-soname,libnvidia-ml.so.1,--no-undefined,-z,nodelete")
set_target_properties(gputare_sim_nvml PROPERTIES
  OUTPUT_NAME nvidia-ml
  SUFFIX .so.1
  LIBRARY_OUTPUT_DIRECTORY "${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${library_folder}")

# CUDA, HIP and hiprtc in one file, which a node links to under each of their names.
file(GLOB runtime_sources CONFIGURE_DEPENDS runtime/*.cpp)
add_library(gputare_sim_runtime MODULE ${runtime_sources} work/visible.cpp)
target_link_libraries(gputare_sim_runtime PRIVATE gputare_sim_model gputare_base gputare_warnings)
target_link_options(gputare_sim_runtime PRIVATE
  "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/runtime/exports.map" "LINKER:-z,nodelete,-z,now")
set_target_properties(gputare_sim_runtime PROPERTIES
  OUTPUT_NAME gputare-sim-runtime
  LIBRARY_OUTPUT_DIRECTORY "${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${library_folder}")
install(TARGETS gputare_sim_runtime LIBRARY DESTINATION "${CMAKE_INSTALL_LIBEXECDIR}/gputare")

add_library(gputare_sim_dcgm MODULE dcgm/dcgm.cpp)
gputare_sim_unsanitized(gputare_sim_dcgm)
target_link_libraries(gputare_sim_dcgm PRIVATE gputare_sim_model Threads::Threads)
target_link_options(gputare_sim_dcgm PRIVATE
  "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/dcgm/exports.map"
  "LINKER:-soname,libdcgm.so.4,--no-undefined,-z,nodelete")
set_target_properties(gputare_sim_dcgm PROPERTIES
  OUTPUT_NAME dcgm
  SUFFIX .so.4
  LIBRARY_OUTPUT_DIRECTORY "${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${library_folder}")
install(TARGETS gputare_sim_dcgm LIBRARY DESTINATION "${CMAKE_INSTALL_LIBEXECDIR}/gputare")

file(GLOB sources CONFIGURE_DEPENDS amdgpu/*.cpp cli/*.cpp node/*.cpp scenario/*.cpp smi/*.cpp work/*.cpp)
list(FILTER sources EXCLUDE REGEX "fuse\\.cpp$")
add_executable(gputare-sim ${sources})
add_dependencies(gputare-sim gputare_sim_dcgm gputare_sim_nvml)
target_link_libraries(gputare-sim PRIVATE
  gputare_sim_model gputare_base gputare_warnings nlohmann_json::nlohmann_json gputare_toml
  ${CMAKE_DL_LIBS})
add_dependencies(gputare-sim gputare_sim_runtime)
target_compile_definitions(gputare-sim PRIVATE
  GPUTARE_SIM_LIBRARY_FOLDER="${library_folder}" GPUTARE_SIM_VERSION="${PROJECT_VERSION}")

find_package(PkgConfig QUIET)
if(PKG_CONFIG_FOUND)
  pkg_check_modules(FUSE3 IMPORTED_TARGET fuse3)
endif()
if(FUSE3_FOUND)
  target_sources(gputare-sim PRIVATE amdgpu/fuse.cpp)
  target_link_libraries(gputare-sim PRIVATE PkgConfig::FUSE3)
else()
  message(STATUS "No libfuse3: simulated AMD GPUs will take no settings")
  target_sources(gputare-sim PRIVATE amdgpu/no_fuse.cpp)
endif()

install(TARGETS gputare-sim)
install(TARGETS gputare_sim_nvml LIBRARY DESTINATION "${CMAKE_INSTALL_LIBEXECDIR}/gputare")
