# CPack installs into a folder of its own, so the units must be told where the package will be unpacked.
if(CPACK_GENERATOR STREQUAL "DEB")
  set(ENV{GPUTARE_PACKAGE_PREFIX} /usr)
else()
  set(ENV{GPUTARE_PACKAGE_PREFIX} /usr/local)
endif()
