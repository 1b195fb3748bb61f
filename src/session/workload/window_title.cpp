#include "session/workload/window_title.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include "base/os/files.hpp"
#include "base/os/terminal.hpp"
#include "base/text.hpp"
#include "output/console.hpp"

namespace gputare {
namespace {

/// A shorter run would only make the title blink.
constexpr Seconds time_before_a_title = 2s;

// These are xterm's sequences. A terminal that keeps no stack of titles takes an empty one for its default.
constexpr std::string_view save_title = "\x1b[22;2t";
constexpr std::string_view restore_title = "\x1b]2;\a\x1b[23;2t";

}  // namespace

// The terminal that a CI runner makes up ends in a log, and the title of a nested run is the outer run's.
WindowTitle::WindowTitle(bool is_wanted)
    : is_wanted_(is_wanted && wants_colour(STDERR_FILENO) &&
                 environment_variable("CI").value_or("").empty() && !environment_variable("GPUTARE_RUN_ID")) {
}

WindowTitle::~WindowTitle() {
  if (!shown_.empty()) print_message(restore_title);
}

bool WindowTitle::is_due(Seconds elapsed) const { return is_wanted_ && elapsed >= time_before_a_title; }

void WindowTitle::show(Seconds elapsed, const std::optional<SoFar>& so_far) {
  if (!is_due(elapsed) || !so_far) return;
  const auto seconds = static_cast<long>(elapsed.count());
  const std::string time =
      elapsed < 1h ? fmt::format("{}:{:02}", seconds / 60, seconds % 60)
                   : fmt::format("{}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
  std::string title = fmt::format("gputare {} {} so far{}{}", time, name_of(so_far->verdict),
                                  so_far->rules.empty() ? "" : ": ", join(so_far->rules, ", "));
  if (title == shown_ || !redrawable_width(STDERR_FILENO) || !can_print_message()) return;
  print_message(fmt::format("{}\x1b]2;{}\a", shown_.empty() ? save_title : "", title));
  shown_ = std::move(title);
}

}  // namespace gputare
