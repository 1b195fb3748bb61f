#include "base/text.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <tuple>

#include "commands/compare/output.hpp"
#include "commands/history/output.hpp"

namespace gputare::history {
namespace {

// What lies beyond these limits is in the files.
constexpr std::size_t most_lines_of_a_list = 12;
constexpr std::size_t most_left_out_lines = 5;

struct Line {
  Ranked first;
  /// The other series that changed in the same way at the same run.
  std::size_t others = 0;
};

/// One commit often moves dozens of metrics, which would push all other changes off a short list.
std::vector<Line> lines_for(std::span<const Ranked> changes, bool gathers) {
  std::vector<Line> lines;
  std::map<std::tuple<const StoredRun*, Change, Shape>, std::size_t> places;
  for (const Ranked& each : changes) {
    const Difference& change = *each.difference;
    const auto [known, is_new] = places.try_emplace(
        {each.series->points[change.first].run, change.outcome, change.shape}, lines.size());
    if (is_new || !gathers || change.shape == Shape::creep) {
      lines.push_back({each});
    } else {
      ++lines[known->second].others;
    }
  }
  return lines;
}

class TextWriter {
 public:
  TextWriter(const History& history, const Style& style, bool in_full) : style_(style), in_full_(in_full) {
    for (const Series& series : history.series)
      width_ = std::max(width_, std::min(series.points.size(), spark_width));
  }

  void add_answer(const History& history) {
    const Answer answer = answer_of(history);
    text_ += fmt::format("{}{}: {}\n", style_.paint(answer.tone, answer.word),
                         history.simulated ? " (simulated)" : "", printable(answer.sentence));
    const auto latest = latest_worst_first(history);
    const auto shown = first_of(latest, most_lines_of_a_list);
    for (const Ranked& each : shown) add_line(each, describe_latest(*each.series));
    add_rest(latest.size() - shown.size());
  }

  void add_changes(const History& history) {
    const auto changes = changes_worst_first(history);
    if (changes.empty()) return add_heading("no lasting change");
    add_heading(counted(changes.size(), "lasting change") + (changes.size() > 1 ? ", worst first" : ""));
    const auto lines = lines_for(changes, !in_full_ && changes.size() > most_lines_of_a_list);
    std::size_t told = 0;
    for (const auto& [first, others] : first_of(lines, most_lines_of_a_list)) {
      const auto with_it = fmt::format("; {} more got {} there", others, name_of(first.difference->outcome));
      add_line(first, describe(*first.series, *first.difference) + (others > 0 ? with_it : ""));
      told += 1 + others;
    }
    add_rest(changes.size() - told);
  }

  void add_left_out(const History& history) {
    const auto runs = left_out_runs(history);
    if (runs.empty()) return;
    add_heading(fmt::format("left out of {}", counted(runs.size(), "run")));
    const auto shown = first_of(runs, most_left_out_lines);
    for (const auto& [run, why] : shown) {
      const std::string date = run->commit.empty() ? "" : date_of(*run);
      text_ += fmt::format("  {}{}{}  {}\n", date, date.empty() ? "" : "  ", printable(name_of_run(*run)),
                           printable(why));
    }
    add_rest(runs.size() - shown.size());
  }

  std::string finish(const History& history) && {
    return text_ + '\n' + style_.paint(Tone::faint, scope_of(history)) + '\n';
  }

 private:
  template <class Item>
  [[nodiscard]] std::span<const Item> first_of(const std::vector<Item>& items, std::size_t most) const {
    return std::span{items}.first(in_full_ ? items.size() : std::min(items.size(), most));
  }

  void add_heading(const std::string& heading) { text_ += '\n' + style_.paint(Tone::strong, heading) + '\n'; }

  void add_line(const Ranked& each, const std::string& description) {
    text_ += fmt::format(
        "  {}  {}: {}\n",
        style_.paint(comparing::tone_of(each.difference->outcome),
                     fmt::format("{:<{}}", sparkline_of(*each.series, *each.difference, glyphs_), width_)),
        printable(each.series->title), printable(description));
  }

  void add_rest(std::size_t count) {
    if (count > 0) text_ += fmt::format("  and {} more: see --metric NAME, --html or --json\n", count);
  }

  const Style& style_;
  bool in_full_;
  /// The width of the longest sparkline.
  std::size_t width_ = 0;
  Glyphs glyphs_ = glyphs_of_locale();
  std::string text_;
};

}  // namespace

std::string render_history(const History& history, const Style& style, bool in_full) {
  TextWriter writer{history, style, in_full};
  writer.add_answer(history);
  writer.add_changes(history);
  writer.add_left_out(history);
  return std::move(writer).finish(history);
}

}  // namespace gputare::history
