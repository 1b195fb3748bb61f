#include "commands/experiment/progress.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <utility>

#include "base/os/terminal.hpp"
#include "base/quantity_text.hpp"
#include "base/text.hpp"
#include "output/console.hpp"

namespace gputare {
namespace {

constexpr Seconds pause_between_log_lines = 15s;

}  // namespace

SeriesProgress::~SeriesProgress() { erase(); }

void SeriesProgress::erase() {
  if (std::exchange(is_drawn_, false)) print_message("\r\x1b[K");
}

void SeriesProgress::show(std::string_view stage, int runs_left) {
  run_start_ = BootClock::now();
  std::string line = fmt::format("gputare: {}", stage);
  if (runs_ > 0)
    line += fmt::format(", about {} left",
                        to_text(std::chrono::ceil<std::chrono::seconds>(spent_ / runs_ * runs_left)));
  if (!can_print_message()) return;
  if (const auto width = redrawable_width(STDERR_FILENO)) {
    // The cursor goes back, so that the gate's progress or a warning takes the line over.
    print_message(fmt::format("\r\x1b[K{}\r", line.substr(0, *width - 1)));
    is_drawn_ = true;
  } else if (runs_ > 0 && (!logged_at_ || run_start_ - *logged_at_ >= pause_between_log_lines)) {
    print_message(line + '\n');
    logged_at_ = run_start_;
  }
}

void SeriesProgress::note_run(const Summary& run) {
  // The first wait is for other users, and is not expected again. Later waits, to drain or to cool, are.
  spent_ += BootClock::now() - run_start_ - (runs_ == 0 && run.gate ? run.gate->waited : 0s);
  ++runs_;
}

void SeriesProgress::interject(std::string_view text) {
  erase();
  print_message(fmt::format("gputare: {}\n", printable(text)));
}

}  // namespace gputare
