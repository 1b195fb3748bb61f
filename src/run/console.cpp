#include "run/console.hpp"

#include <unistd.h>

#include <cerrno>

#include "os/files.hpp"
#include "os/terminal.hpp"

namespace gputare {

bool print(std::string_view text) {
  const auto written = write_all(STDOUT_FILENO, text);
  if (written || written.error().code == EPIPE) return true;  // A reader such as head has had enough.
  tell(Error{"cannot write to standard output: " + written.error().text()});
  return false;
}

Style output_style() { return {wants_colour(STDOUT_FILENO)}; }

void tell(std::string_view text) { write_all(STDERR_FILENO, text); }

void tell(const Error& error) { tell(render_error(error, message_style())); }

void warn(const Error& warning) { tell(Error{"warning: " + warning.what, warning.next_step}); }

Style message_style() { return {wants_colour(STDERR_FILENO)}; }

}  // namespace gputare
