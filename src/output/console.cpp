#include "output/console.hpp"

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <csignal>

#include "base/os/files.hpp"
#include "base/os/terminal.hpp"

namespace gputare {

namespace {

bool has_room(int milliseconds) {
  pollfd stream{.fd = STDERR_FILENO, .events = POLLOUT};
  return ::poll(&stream, 1, milliseconds) != 0;
}

// The supervisor keeps signals blocked, so they cannot interrupt a write.
bool is_asked_to_end() {
  sigset_t pending{};
  ::sigpending(&pending);
  return std::ranges::any_of(std::array{SIGTERM, SIGINT, SIGHUP, SIGQUIT},
                             [&](int signal) { return ::sigismember(&pending, signal) == 1; });
}

}  // namespace

bool print(std::string_view text) {
  const auto written = write_all(STDOUT_FILENO, text);
  if (written || written.error().code == EPIPE) return true;  // A reader such as head has had enough.
  print_message(Error{"cannot write to standard output: " + written.error().text()});
  return false;
}

Style output_style() { return {wants_colour(STDOUT_FILENO)}; }

void print_message(std::string_view text) {
  for (std::size_t at = 0; at < text.size(); at += PIPE_BUF) {
    while (!has_room(100))
      if (is_asked_to_end()) return;
    if (!write_all(STDERR_FILENO, text.substr(at, PIPE_BUF))) return;
  }
}

bool can_print_message() { return has_room(0); }

void print_message(const Error& error) { print_message(render_error(error, message_style())); }

void warn(const Error& warning) { print_message(Error{"warning: " + warning.what, warning.next_step}); }

Style message_style() { return {wants_colour(STDERR_FILENO)}; }

}  // namespace gputare
