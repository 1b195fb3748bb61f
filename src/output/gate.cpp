#include "output/gate.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/quantity_text.hpp"
#include "base/text.hpp"
#include "output/console.hpp"
#include "output/json.hpp"

namespace gputare {
namespace {

/// A blocker's message without the name of its GPU.
struct BlockerText {
  std::string_view whole;
  /// The part that two messages must share to be folded into one line.
  std::string_view gist;
  Bytes size{0};
};

BlockerText blocker_text(std::string_view whole, Sizes sizes) {
  // After a semicolon come times and rates, which differ a little from one GPU to the next.
  const auto gist = whole.substr(0, whole.find(';'));
  const auto after_unit = gist.find(' ', gist.find(' ') + 1);
  if (sizes == Sizes::each || after_unit == std::string_view::npos) return {whole, gist};
  const auto size = parse_bytes(gist.substr(0, after_unit));
  return size ? BlockerText{whole, gist.substr(after_unit), *size} : BlockerText{whole, gist};
}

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

std::string wait_json(const GateEnded& gate, const std::optional<Error>& error,
                      const std::vector<std::string>& ready_gpus = {}) {
  using namespace output;
  const auto blockers = error ? std::vector<Blocker>{{"", error->what, error->next_step}} : gate.blockers;
  return document({{"ready", gate.ready},
                   {"waited_seconds", gate.waited.count()},
                   {"gpus", ready_gpus},
                   {"blockers", array_of(blockers, blocker_json)},
                   {"notes", array_of(gate.notes, blocker_json)},
                   {"error", or_null(error)}});
}

}  // namespace

std::vector<Blocker> fold_blockers(std::span<const Blocker> blockers, std::span<const GpuInfo> gpus,
                                   Sizes sizes) {
  struct Alike {
    Blocker first;
    BlockerText largest;
    bool sizes_differ = false;
    std::vector<int> indexes;
  };
  const auto prefix = [](const GpuInfo& info) { return label(info) + ": "; };
  std::vector<Alike> groups;
  for (const auto& blocker : blockers) {
    const auto gpu = std::ranges::find_if(
        gpus, [&](const GpuInfo& info) { return blocker.message.starts_with(prefix(info)); });
    if (gpu == gpus.end()) {
      groups.push_back({blocker});
      continue;
    }
    const auto text = blocker_text(std::string_view{blocker.message}.substr(prefix(*gpu).size()), sizes);
    auto group = std::ranges::find_if(groups, [&](const Alike& known) {
      return !known.indexes.empty() && known.largest.gist == text.gist &&
             blocker.next_step == known.first.next_step;
    });
    if (group == groups.end()) group = groups.insert(group, {blocker, text});
    group->sizes_differ = group->sizes_differ || text.size != group->largest.size;
    if (text.size > group->largest.size) group->largest = text;
    group->indexes.push_back(gpu->index);
  }
  std::vector<Blocker> lines;
  lines.reserve(groups.size());
  for (auto& [first, largest, sizes_differ, indexes] : groups) {
    if (indexes.size() > 1)
      first.message =
          fmt::format("{}: {}{}", label_indexes(indexes), sizes_differ ? "up to " : "", largest.whole);
    lines.push_back(std::move(first));
  }
  return lines;
}

std::string render_blockers(std::span<const Blocker> blockers, std::span<const GpuInfo> gpus) {
  constexpr std::size_t most_next_steps = 3;
  std::string text;
  std::vector<std::string> steps;
  for (const auto& line : fold_blockers(blockers, gpus)) {
    text += fmt::format("  {}\n", printable(line.message));
    if (line.next_step.empty() || steps.size() == most_next_steps ||
        std::ranges::count(steps, line.next_step) > 0)
      continue;
    text += fmt::format("    next: {}\n", printable(steps.emplace_back(line.next_step)));
  }
  return text;
}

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
