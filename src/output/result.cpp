#include "output/result.hpp"

#include <fmt/format.h>

#include "base/os/signals.hpp"
#include "base/text.hpp"
#include "output/console.hpp"
#include "output/json.hpp"

namespace gputare {

CommandResult failure(const Error& error, bool as_json) {
  return {.exit_code = exit_code::error,
          .as_json = as_json,
          .json = output::document({{"error", output::or_null(std::optional{error})}}),
          .errors = {error}};
}

std::string written_text(const output::Written& written, Style style) {
  std::string text;
  if (!written.files.empty()) text = fmt::format("gputare: wrote {}\n", printable(join(written.files, ", ")));
  for (const Error& warning : written.warnings) text += render_error({"warning: " + warning.what}, style);
  for (const Error& error : written.errors) text += render_error(error, style);
  return text;
}

int emit(const CommandResult& result) {
  output::Written written = result.written;
  bool is_whole = written.errors.empty();
  const std::string& answer = result.as_json ? result.json : result.text;
  if ((result.as_json ? result.json_stream : result.text_stream) == Stream::standard_error) {
    print_message(answer);
  } else if (!print(answer) && result.needs_its_output) {
    is_whole = false;
  }
  if (result.as_json) written.files.clear();
  print_message(written_text(written, message_style()) + result.message);
  for (const Error& warning : result.warnings) warn(warning);
  for (const Error& error : result.errors) print_message(error);
  if (result.signal) end_by_signal(*result.signal);
  // Any other exit code says more than that some output was lost.
  return result.exit_code == exit_code::ok && !is_whole ? exit_code::error : result.exit_code;
}

}  // namespace gputare
