#include "base/os/terminal.hpp"

#include <sys/ioctl.h>
#include <unistd.h>

#include "base/os/files.hpp"

namespace gputare {

bool wants_colour(int fd) {
  return ::isatty(fd) == 1 && environment_variable("NO_COLOR").value_or("").empty() &&
         environment_variable("TERM") != "dumb";
}

std::optional<std::size_t> redrawable_width(int fd) {
  const pid_t foreground = ::tcgetpgrp(fd);
  if (!wants_colour(fd) || (foreground > 0 && foreground != ::getpgrp())) return std::nullopt;
  winsize size{};
  return ::ioctl(fd, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace gputare
