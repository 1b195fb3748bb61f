# What is installed beside the programs, and the packages that CPack makes of it all.

file(GLOB units CONFIGURE_DEPENDS *.service.in)
set(gputare ${CMAKE_CROSSCOMPILING_EMULATOR} "$<TARGET_FILE:gputare>")
install(CODE "
  set(units \"${units}\")
  set(bindir \"${CMAKE_INSTALL_BINDIR}\")
  set(gputare \"${gputare}\")
  string(RANDOM name)
  set(generated \"${CMAKE_CURRENT_BINARY_DIR}/generated-\${name}\")
  include(\"${CMAKE_CURRENT_SOURCE_DIR}/Generate.cmake\")")

if(SKBUILD)
  # An installer puts a wheel's scripts in PREFIX/bin and its data in PREFIX, so gputare-sim finds its libraries as ever.
  install(TARGETS gputare gputare-sim DESTINATION "${SKBUILD_SCRIPTS_DIR}" COMPONENT wheel EXCLUDE_FROM_ALL)
  install(TARGETS gputare_sim_dcgm gputare_sim_nvml gputare_sim_runtime
    DESTINATION "${SKBUILD_DATA_DIR}/${CMAKE_INSTALL_LIBEXECDIR}/gputare" COMPONENT wheel EXCLUDE_FROM_ALL)
endif()

if(GPUTARE_PORTABLE)
  # conda-forge's compiler makes every program look for libraries in the folder of that compiler.
  install(CODE [[
    foreach(file IN LISTS CMAKE_INSTALL_MANIFEST_FILES)
      file(READ "$ENV{DESTDIR}${file}" magic LIMIT 4 HEX)
      if(magic STREQUAL "7f454c46")
        file(RPATH_REMOVE FILE "$ENV{DESTDIR}${file}")
      endif()
    endforeach()]] ALL_COMPONENTS)
endif()

# These libraries are compiled into the programs, and their licences ask that a notice goes with them. Those of Boost.Math,
# tl::expected and libstdc++ do not, and dygraphs has its own in every page. scripts/package installs these Debian packages.
foreach(library IN ITEMS libfmt libpcre2 libtomlplusplus nlohmann-json3)
  set(notice FILES "/usr/share/doc/${library}-dev/copyright" RENAME "${library}.txt" OPTIONAL)
  install(${notice} DESTINATION "${CMAKE_INSTALL_DOCDIR}/licenses")
  if(SKBUILD)
    install(${notice} DESTINATION "${SKBUILD_METADATA_DIR}/licenses" COMPONENT wheel EXCLUDE_FROM_ALL)
  endif()
endforeach()

install(FILES gputare.sysusers DESTINATION lib/sysusers.d RENAME gputare.conf)
install(FILES gputare.tmpfiles DESTINATION lib/tmpfiles.d RENAME gputare.conf)
install(FILES config.toml ../README.md ../LICENSE ../CONTRIBUTING.md DESTINATION "${CMAKE_INSTALL_DOCDIR}")
install(DIRECTORY ../docs DESTINATION "${CMAKE_INSTALL_DOCDIR}")
install(DIRECTORY monitoring DESTINATION "${CMAKE_INSTALL_DATADIR}/gputare" OPTIONAL)

set(CPACK_GENERATOR DEB TGZ)
set(CPACK_PACKAGE_CONTACT "The gputare maintainers")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "GPU benchmark numbers that can be trusted, for NVIDIA and AMD")
set(CPACK_PACKAGE_DESCRIPTION "gputare waits until GPUs are drained, locks their clocks and restores them,
says who holds each GPU, validates telemetry against known loads, and gives
each run a verdict. It also has a Prometheus exporter and a Nagios plugin.")
set(CPACK_PACKAGE_FILE_NAME "gputare-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR}")
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_PROJECT_CONFIG_FILE "${CMAKE_CURRENT_SOURCE_DIR}/PackagePrefix.cmake")

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION admin)
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA "${CMAKE_CURRENT_SOURCE_DIR}/deb/postinst" "${CMAKE_CURRENT_SOURCE_DIR}/deb/prerm")
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
if(GPUTARE_PORTABLE)
  string(REPLACE x86_64 amd64 CPACK_DEBIAN_PACKAGE_ARCHITECTURE "${CMAKE_SYSTEM_PROCESSOR}")
  string(REPLACE aarch64 arm64 CPACK_DEBIAN_PACKAGE_ARCHITECTURE "${CPACK_DEBIAN_PACKAGE_ARCHITECTURE}")
  # dpkg-shlibdeps would name this host's versions, not those that it was built against.
  set(CPACK_DEBIAN_PACKAGE_DEPENDS "libc6 (>= 2.28)")
  set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "libmicrohttpd12 | libmicrohttpd12t64")
else()
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
endif()
include(CPack)
