#include "node/keeper/daemon/log.hpp"

#include <poll.h>
#include <unistd.h>

#include <climits>
#include <tuple>

#include "base/os/files.hpp"
#include "base/text.hpp"

namespace gputare {

void log_line(std::string_view text) {
  pollfd writable{.fd = STDERR_FILENO, .events = POLLOUT};
  if (::poll(&writable, 1, 0) == 1 && writable.revents == POLLOUT)
    std::ignore = write_all(STDERR_FILENO, printable(text).substr(0, PIPE_BUF - 1) + '\n');
}

}  // namespace gputare
