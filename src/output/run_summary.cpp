#include "output/run_summary.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/quantity_text.hpp"
#include "base/text.hpp"
#include "output/conditions_text.hpp"
#include "output/node_problems.hpp"
#include "output/part_text.hpp"
#include "output/places.hpp"
#include "output/profile_text.hpp"
#include "output/run_wording.hpp"
#include "output/sparklines.hpp"

namespace gputare {
namespace {

/// Lines beyond these limits are only counted. The JSON has all of them.
constexpr std::size_t most_reasons = 8;
constexpr std::size_t most_notes = 4;
constexpr std::size_t most_profiles = 16;
constexpr std::size_t most_conditions_of_a_job = 6;

class SummaryText {
 public:
  SummaryText(const Summary& summary, const Style& style, const Timeline& timeline)
      : summary_(summary), style_(style), timeline_(timeline) {}

  std::string render() {
    text_ += render_restore_errors(summary_, style_);
    if (summary_.error) text_ += render_error(*summary_.error, style_);
    if (summary_.verdict) {
      add_headline(*summary_.verdict);
      add_findings();
      add_conditions();
    } else if (!summary_.error && summary_.gate) {
      add_blockers(*summary_.gate);
    }
    if (!summary_.record.empty() && !summary_.error) add_records();
    return text_;
  }

 private:
  [[nodiscard]] std::string simulated_mark() const { return summary_.simulated ? " (simulated)" : ""; }

  void add_headline(Verdict verdict) {
    const std::string word = style_.paint(tone_of(verdict), name_of(verdict)) + simulated_mark();
    if (const auto failed = failure_text(summary_)) {
      text_ += fmt::format("gputare: {}; verdict: {}\n", style_.paint(Tone::bad, *failed), word);
    } else {
      text_ += fmt::format("gputare: {}: {}\n", word, meaning_of(verdict, summary_));
    }
  }

  void add_next_step(const std::string& step) {
    if (!step.empty() && steps_given_.insert(step).second)
      text_ += fmt::format("    next: {}\n", printable(step));
  }

  void add_more(std::size_t count, std::size_t most, std::string_view what) {
    if (count > most)
      text_ += fmt::format("  and {} more {}: gputare report --json lists all\n", count - most, what);
  }

  void add_findings() {
    const auto lines = fold_findings(summary_.findings, places_);
    const auto notes =
        std::ranges::find(lines, Effect::note, [](const auto& line) { return line.first->effect; });
    const std::span reasons{lines.begin(), notes};
    for (const auto& line : reasons.first(std::min(reasons.size(), most_reasons))) {
      const Finding& finding = *line.first;
      const Tone tone = tone_of(finding.effect);
      text_ += fmt::format("  {} {}{}\n", style_.paint(tone, fmt::format("{}:", name_of(finding.rule))),
                           line.text(places_), when_text(finding, summary_));
      add_next_step(finding.next_step);
    }
    add_more(reasons.size(), most_reasons, "findings");

    const std::span remarks{notes, lines.end()};
    for (const auto& line : remarks.first(std::min(remarks.size(), most_notes)))
      add_detail("note", style_.paint(Tone::faint,
                                      fmt::format("{} [{}]", line.text(places_), name_of(line.first->rule))));
    add_more(remarks.size(), most_notes, "notes");
  }

  void add_detail(std::string_view label, std::string_view text) {
    text_ += fmt::format("  {} {}\n", style_.paint(Tone::faint, fmt::format("{:<8}", label)), text);
  }

  void add_records() {
    const std::size_t count = summary_.merged_records.size();
    if (summary_.log) add_detail("log", log_text(*summary_.log, summary_));
    if (count == 0) return add_detail(summary_.log ? "file" : "record", printable(summary_.record));
    add_detail("records",
               fmt::format("{} and {} more, of one step's tasks", printable(summary_.record), count - 1));
  }

  void add_gpus() {
    const auto lines = describe_conditions(summary_.gpus);
    const std::size_t most = places_.names_nodes() ? most_conditions_of_a_job : lines.size();
    for (const auto& [gpus, text] : std::span{lines}.first(std::min(lines.size(), most)))
      add_detail(places_.label(gpus), text);
    add_more(lines.size(), most, "groups of GPUs");

    std::vector<Spot> left;
    for (const Delegation& gpu : summary_.delegated)
      if (const GpuInfo* const info = places_.find(gpu.node, gpu.gpu))
        left.push_back({gpu.node, info->index});
    if (!left.empty()) add_detail(places_.label(left), "watched by other tasks of this step");
  }

  void add_slowest() {
    if (!summary_.slowest || (!places_.names_nodes() && summary_.merged_records.empty())) return;
    const auto& [node, uuid, clock, usual] = *summary_.slowest;
    const GpuInfo* const gpu = places_.find(node, uuid);
    if (gpu == nullptr) return;
    const std::string standing =
        clock < usual
            ? fmt::format("{} below its twins' {}", to_text(Ratio{1 - clock / usual}), to_text(usual))
            : "level with its twins";
    add_detail("slowest", printable(fmt::format("{}{}: {}, {}", places_.names_nodes() ? node + " " : "",
                                                label(*gpu), to_text(clock), standing)));
  }

  void add_profiles() {
    std::vector<ProfileRow> rows;
    for (const GpuSummary& gpu : summary_.gpus)
      if (gpu.profile)
        rows.push_back(
            {fmt::format("{}{}", places_.names_nodes() ? gpu.node + ':' : "", gpu.info.index), *gpu.profile});
    const auto table = render_profiles(std::span{rows}.first(std::min(rows.size(), most_profiles)), style_);
    for (const auto line : split(table, '\n'))
      if (!line.empty()) text_ += fmt::format("  {}\n", line);
    add_more(rows.size(), most_profiles, "GPUs' counters");
  }

  void add_conditions() {
    if (summary_.duration) {
      add_gpus();
      for (const auto& [label, text] : draw_sparklines(summary_, timeline_, glyphs_of_locale()))
        add_detail(label, text);
      add_profiles();
      add_slowest();
    }
    for (const auto& [label, text] : describe_part(summary_, style_)) add_detail(label, text);
    std::vector<std::string> rules;
    rules.reserve(summary_.changed_rules.size());
    for (const auto& [rule, effect] : summary_.changed_rules)
      rules.push_back(fmt::format("{}={}", name_of(rule), name_of(effect)));
    if (!rules.empty()) add_detail("rules", join(rules, ", "));
  }

  void add_blockers(const GateEnded& gate) {
    text_ += fmt::format("gputare: {} after {}, so the command was not started{}\n",
                         style_.paint(Tone::bad, "not ready"), to_text(gate.waited), simulated_mark());
    text_ += render_run_blockers(gate.blockers, places_);
  }

  const Summary& summary_;
  const Style& style_;
  const Timeline& timeline_;
  Places places_{summary_};
  std::string text_;
  std::set<std::string> steps_given_;
};

}  // namespace

std::string render_summary(const Summary& summary, const Style& style, const Timeline& timeline) {
  return SummaryText{summary, style, timeline}.render();
}

}  // namespace gputare
