#include "output/gate_progress.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/quantity_text.hpp"
#include "base/text.hpp"
#include "output/blockers.hpp"
#include "output/console.hpp"
#include "output/node_json.hpp"

namespace gputare {
namespace {

constexpr Seconds redraw_interval = 200ms;
constexpr Seconds shortest_log_interval = 500ms;
constexpr Seconds longest_log_interval = 30s;
constexpr std::size_t most_live_blockers = 8;

// Erasing needs the exact count of rows, so lines are broken here and the terminal never wraps one.
// They are measured in bytes, which no character's width exceeds.
std::vector<std::string> break_into_rows(std::string_view line, std::size_t width) {
  constexpr std::size_t most_rows = 2;
  constexpr std::string_view indent = "    ";
  std::vector<std::string> rows;
  while (!line.empty() && rows.size() < most_rows) {
    const std::size_t room = std::max<std::size_t>(width, 20) - 1 - (rows.empty() ? 0 : indent.size());
    std::size_t end = line.size() <= room ? line.size() : line.rfind(' ', room);
    if (end == std::string_view::npos || end < std::min(room / 2, line.size())) end = room;
    while (end < line.size() && continues_a_character(line[end])) --end;
    rows.push_back(fmt::format("{}{}", rows.empty() ? "" : indent, line.substr(0, end)));
    line = trim(line.substr(end));
  }
  return rows;
}

}  // namespace

std::vector<std::string> GateProgress::lines(const GateStatus& status, Seconds waited) const {
  std::vector<std::string> text{
      fmt::format("gputare: waiting for the GPUs, {} of at most {}", to_text(waited), to_text(timeout_))};
  const auto blockers = fold_blockers(status.blockers, gpus_, Sizes::largest);
  const std::size_t shown = width_ ? std::min(blockers.size(), most_live_blockers) : blockers.size();
  for (std::size_t at = 0; at < shown; ++at) text.push_back("  " + printable(blockers[at].message));
  if (shown < blockers.size()) text.push_back(fmt::format("  and {} more", blockers.size() - shown));
  if (!status.ready_gpus.empty()) text.push_back("  ready now: " + label_indexes(status.ready_gpus));
  return text;
}

std::string GateProgress::update(const GateStatus& status, Seconds waited) {
  const auto fingerprint = status.fingerprint + label_indexes(status.ready_gpus);
  const bool changed = fingerprint != shown_fingerprint_;
  const Seconds log_pause = changed ? pause_before_a_change_ : longest_log_interval;
  if (shown_at_ && waited - *shown_at_ < (width_ ? redraw_interval : log_pause)) return {};
  // GPUs that drain in steps, or a stream of short processes, change the blockers for minutes on end.
  pause_before_a_change_ =
      std::clamp(changed ? pause_before_a_change_ * 2 : 0s, shortest_log_interval, longest_log_interval);
  shown_at_ = waited;
  shown_fingerprint_ = fingerprint;
  if (!width_) return join(lines(status, waited), "\n") + '\n';

  std::string text = erase();
  for (const auto& line : lines(status, waited))
    for (const auto& row : break_into_rows(line, *width_))
      text += (rows_on_screen_++ == 0 ? style_.paint(Tone::doubtful, row) : row) + '\n';
  return text;
}

std::string GateProgress::erase() {
  return rows_on_screen_ == 0 ? "" : fmt::format("\r\x1b[{}A\x1b[J", std::exchange(rows_on_screen_, 0));
}

CommandResult result_of_wait(const GateEnded& gate, const std::vector<std::string>& ready_gpus, bool as_json,
                             const std::function<std::string(const Style&)>& render) {
  if (gate.ready)
    return {.as_json = as_json,
            .text = render(output_style()),
            .json = wait_json(gate, std::nullopt, ready_gpus)};
  return {.exit_code = exit_code::not_ready,
          .as_json = as_json,
          .json = wait_json(gate, std::nullopt),
          .message = render(message_style())};
}

CommandResult failure_of_wait(const Error& error, Seconds waited, bool as_json) {
  return {.exit_code = exit_code::error,
          .as_json = as_json,
          .json = wait_json({.waited = waited}, error),
          .errors = {error}};
}

std::string render_gate_result(const GateEnded& gate, const NodeState& node, const std::vector<int>& chosen,
                               const Style& style) {
  const std::string_view mark = is_simulated(node.hello()) ? " (simulated)" : "";
  std::string text = gate.ready ? fmt::format("{} {} after {}{}\n", label_indexes(chosen),
                                              style.paint(Tone::good, "ready"), to_text(gate.waited), mark)
                                : fmt::format("gputare: {} after {}{}\n", style.paint(Tone::bad, "not ready"),
                                              to_text(gate.waited), mark);
  text += render_blockers(gate.blockers, node.hello().gpus);

  std::map<std::string, std::vector<int>> gpus_by_note;
  for (const auto& note : gate.notes)
    for (const int index : chosen)
      if (node.at(index).info.uuid == note.gpu) gpus_by_note[note.message].push_back(index);
  for (const auto& [note, indexes] : gpus_by_note)
    text += style.paint(Tone::faint, fmt::format("  note: {}: {}", label_indexes(indexes), printable(note))) +
            '\n';
  return text;
}

}  // namespace gputare
