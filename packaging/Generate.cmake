# Run by the install: writes the systemd units, the manual pages and the completions, and installs them.
# It is given `units`, `bindir`, `gputare`, the words that run the built program, and `generated`, a folder to work in.

# A unit names the program under the prefix that is in force now, which `cmake --install --prefix` may have changed.
set(prefix "${CMAKE_INSTALL_PREFIX}")
if(DEFINED ENV{GPUTARE_PACKAGE_PREFIX})
  set(prefix "$ENV{GPUTARE_PACKAGE_PREFIX}")
endif()
cmake_path(ABSOLUTE_PATH bindir BASE_DIRECTORY "${prefix}" OUTPUT_VARIABLE CMAKE_INSTALL_FULL_BINDIR)
foreach(unit IN LISTS units)
  cmake_path(GET unit STEM LAST_ONLY name)
  # systemd looks in lib on every distribution, whatever CMAKE_INSTALL_LIBDIR is.
  configure_file("${unit}" "${generated}/lib/systemd/system/${name}" @ONLY)
endforeach()

function(gputare_generate file)
  execute_process(COMMAND ${gputare} --generate ${ARGN} OUTPUT_VARIABLE text COMMAND_ERROR_IS_FATAL ANY)
  file(WRITE "${generated}/share/${file}" "${text}")
endfunction()

gputare_generate(bash-completion/completions/gputare bash)
gputare_generate(man/man1/gputare.1 man)
# Debian's zsh looks in site-functions only under /usr/local.
if(prefix STREQUAL "/usr" AND EXISTS /etc/debian_version)
  gputare_generate(zsh/vendor-completions/_gputare zsh)
else()
  gputare_generate(zsh/site-functions/_gputare zsh)
endif()

execute_process(COMMAND ${gputare} --help OUTPUT_VARIABLE help COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL "\n  [a-z]+" commands "${help}")
list(TRANSFORM commands STRIP)
foreach(command IN LISTS commands)
  gputare_generate(man/man1/gputare-${command}.1 man ${command})
endforeach()

# File by file, so that the modes of folders that are there already stay as they are.
file(GLOB_RECURSE files RELATIVE "${generated}" "${generated}/*")
foreach(file IN LISTS files)
  cmake_path(GET file PARENT_PATH folder)
  file(INSTALL "${generated}/${file}" DESTINATION "${CMAKE_INSTALL_PREFIX}/${folder}")
endforeach()
file(REMOVE_RECURSE "${generated}")
