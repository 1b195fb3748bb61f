# systemd looks in lib on every distribution, whatever CMAKE_INSTALL_LIBDIR is. The unit names the binary
# under the prefix that is in force when it is installed, which `cmake --install --prefix` may have changed.
install(CODE "
  set(CMAKE_INSTALL_FULL_BINDIR \"${CMAKE_INSTALL_BINDIR}\")
  cmake_path(ABSOLUTE_PATH CMAKE_INSTALL_FULL_BINDIR BASE_DIRECTORY \"\${CMAKE_INSTALL_PREFIX}\")
  configure_file(\"${CMAKE_CURRENT_SOURCE_DIR}/gputare.service.in\" \"${CMAKE_CURRENT_BINARY_DIR}/gputare.service\" @ONLY)")
install(FILES "${CMAKE_CURRENT_BINARY_DIR}/gputare.service" DESTINATION lib/systemd/system)
install(FILES gputare.sysusers DESTINATION lib/sysusers.d RENAME gputare.conf)
install(FILES gputare.tmpfiles DESTINATION lib/tmpfiles.d RENAME gputare.conf)
install(FILES config.toml DESTINATION "${CMAKE_INSTALL_DOCDIR}")
