#pragma once

#include <string>
#include <string_view>

#include "base/result.hpp"

namespace gputare {

enum class Tone { good, bad, doubtful, strong, faint };

/// How text for one stream is styled: a terminal gets colour, and a pipe gets plain lines.
struct Style {
  bool colour = false;

  [[nodiscard]] std::string paint(Tone tone, std::string_view text) const;
};

/// "gputare: WHAT\n  next: STEP\n".
std::string render_error(const Error& error, const Style& style);

}  // namespace gputare
