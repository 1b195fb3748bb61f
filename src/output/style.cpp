#include "output/style.hpp"

#include <fmt/format.h>

#include "base/text.hpp"

namespace gputare {
namespace {

std::string_view ansi_code(Tone tone) {
  switch (tone) {
    case Tone::good: return "1;32";
    case Tone::bad: return "1;31";
    case Tone::doubtful: return "1;33";
    case Tone::strong: return "1";
    case Tone::faint: return "2";
  }
  return "0";
}

/// Makes a message printable. Each alternative of a list, "(1) ... (2) ...", gets a line of its own.
std::string laid_out(std::string_view message) {
  std::string text = " " + printable(message);
  if (text.find(" (2) ", text.find(" (1) ")) == std::string::npos) return text;
  std::size_t at = 0;
  for (int number = 1; (at = text.find(fmt::format(" ({}) ", number), at)) != std::string::npos; ++number)
    text.insert(at, "\n   ");
  return text;
}

}  // namespace

std::string Style::paint(Tone tone, std::string_view text) const {
  return colour ? fmt::format("\x1b[{}m{}\x1b[0m", ansi_code(tone), text) : std::string{text};
}

std::string render_error(const Error& error, const Style& style) {
  auto text = fmt::format("{}{}\n", style.paint(Tone::bad, "gputare:"), laid_out(error.what));
  if (!error.next_step.empty()) text += fmt::format("  next:{}\n", laid_out(error.next_step));
  return text;
}

}  // namespace gputare
