#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "base/quantity_text.hpp"
#include "base/text.hpp"
#include "output/gpu_text.hpp"
#include "output/run/places.hpp"
#include "output/run/summary.hpp"
#include "output/run/wording.hpp"
#include "output/style.hpp"
#include "record/model/summary.hpp"

namespace gputare {
namespace {

struct ConditionsLine {
  std::vector<Spot> gpus;
  /// "H100 80GB HBM3: 1410 MHz (locked), 98% busy, 352-360 W, 61 °C, 1024 MiB used", printable.
  std::string text;
};

using Group = std::vector<const GpuSummary*>;

template <class T>
bool within(const std::optional<T>& a, const std::optional<T>& b, double distance) {
  return a && b ? std::abs(a->value - b->value) <= distance : !a && !b;
}

bool ran_alike(const GpuSummary& a, const GpuSummary& b) {
  const double clock_distance = a.clock_median ? a.clock_median->value * 0.03 : 0;
  return a.info.name == b.info.name && a.lock == b.lock && a.settings == b.settings &&
         a.application_xids == b.application_xids && within(a.clock_median, b.clock_median, clock_distance) &&
         within(a.busy_mean, b.busy_mean, 0.25);
}

/// Gives "352 W" or "352-360 W", or nothing if no GPU has the value.
template <class T>
std::optional<std::string> range_of(const Group& group, std::optional<T> GpuSummary::* member) {
  std::vector<T> values;
  for (const GpuSummary* gpu : group)
    if (gpu->*member) values.push_back(*(gpu->*member));
  if (values.empty()) return std::nullopt;
  std::string low = to_text(std::ranges::min(values));
  const std::string high = to_text(std::ranges::max(values));
  if (low == high) return low;
  const auto unit_at = std::min(low.find_first_of(" %"), low.size());
  return high.ends_with(low.substr(unit_at)) ? low.substr(0, unit_at) + "-" + high : low + " to " + high;
}

std::string lock_text(const GpuSummary& gpu, const std::string& clock) {
  if (!gpu.lock)
    return gpu.settings.named_clock ? fmt::format(" (locked at {})", name_of(*gpu.settings.named_clock)) : "";
  if (gpu.info.vendor == Vendor::amd) return fmt::format(" (ceiling {:.0f})", gpu.lock->value);
  return to_text(*gpu.lock) == clock ? " (locked)" : fmt::format(" (lock {:.0f})", gpu.lock->value);
}

/// A median hides a clock that changed in mid-run, which no rule covers where there is no lock.
std::string spread_text(const GpuSummary& gpu) {
  constexpr double wide = 0.9;
  if (gpu.lock || gpu.settings.locks_clock() || !gpu.clock_min || !gpu.clock_max ||
      *gpu.clock_min >= *gpu.clock_max * wide)
    return "";
  return fmt::format(" (from {:.0f} to {:.0f})", gpu.clock_min->value, gpu.clock_max->value);
}

/// The settings other than the clock, which the line shows already.
std::string other_settings_text(GpuSettings settings) {
  settings.clock.reset();
  settings.named_clock.reset();
  return settings.any() ? "; set: " + to_text(settings) : "";
}

ConditionsLine describe(const Group& group) {
  const GpuSummary& first = *group.front();
  std::vector<std::string> pieces;
  if (const auto clock = range_of(group, &GpuSummary::clock_median))
    pieces.push_back(*clock + lock_text(first, *clock) + spread_text(first));
  if (const auto busy = range_of(group, &GpuSummary::busy_mean)) pieces.push_back(*busy + " busy");
  if (const auto power = range_of(group, &GpuSummary::power_mean)) pieces.push_back(*power);
  if (const auto heat = range_of(group, &GpuSummary::temperature_peak)) pieces.push_back(*heat);
  if (const auto memory = range_of(group, &GpuSummary::memory_peak)) pieces.push_back(*memory + " used");
  if (pieces.empty()) pieces.emplace_back("no readings");
  for (const int xid : first.application_xids)
    pieces.push_back(fmt::format("Xid {} (a program's fault)", xid));

  std::vector<Spot> spots;
  for (const GpuSummary* gpu : group) spots.push_back({gpu->node, gpu->info.index});
  const std::string address = group.size() == 1 && first.info.pci_address
                                  ? fmt::format(" ({})", to_text(*first.info.pci_address))
                                  : "";
  return {std::move(spots), printable(fmt::format("{}{}: {}{}", first.info.name, address, join(pieces, ", "),
                                                  other_settings_text(first.settings)))};
}

/// A line for each set of GPUs that ran alike.
std::vector<ConditionsLine> describe_conditions(std::span<const GpuSummary> gpus) {
  std::vector<Group> groups;
  for (const GpuSummary& gpu : gpus) {
    const auto group =
        std::ranges::find_if(groups, [&](const Group& alike) { return ran_alike(*alike.front(), gpu); });
    (group == groups.end() ? groups.emplace_back() : *group).push_back(&gpu);
  }
  std::vector<ConditionsLine> lines(groups.size());
  std::ranges::transform(groups, lines.begin(), [](const Group& group) { return describe(group); });
  return lines;
}

struct DetailLine {
  std::string label;
  /// The text has been made printable.
  std::string text;
};

constexpr std::size_t most_phase_lines = 8;
constexpr std::size_t most_metric_lines = 16;

std::string judged_time_text(const Summary& summary) {
  std::string text = to_text(*summary.duration);
  if (const auto& part = summary.judged_part; !part.empty()) {
    text += fmt::format(" judged, of {} ({}{} to {})", to_text(summary.command_duration.value_or(0s)),
                        part.size() > 1 ? fmt::format("{} stretches, ", part.size()) : "",
                        to_text(part.front().start), to_text(part.back().end));
  }
  const bool waited = summary.gate && summary.gate->waited >= 1s;
  return waited ? text + ", after waiting " + to_text(summary.gate->waited) : text;
}

std::string joules_text(const Energy& energy, const Style& style) {
  const std::string remark = printable(energy.remark.value_or(""));
  if (!energy.amount) return style.paint(Tone::doubtful, "unknown: " + remark);
  const bool by_counter = energy.method == EnergyMethod::counter;
  std::string text = fmt::format("{}, {}", to_text(*energy.amount),
                                 by_counter ? "by the energy counter" : "by integrating power");
  if (by_counter && energy.integrated && *energy.amount > Joules{0})
    text += fmt::format("; {} by power ({:+.1f}%)", to_text(*energy.integrated),
                        (*energy.integrated / *energy.amount - 1) * 100);
  return remark.empty() ? text : text + "; " + remark;
}

void add_count_of_the_rest(std::vector<DetailLine>& lines, std::size_t count, std::size_t most) {
  if (count > most)
    lines.push_back({"", fmt::format("and {} more: gputare report --json lists all", count - most)});
}

std::string verdict_text(const Phase& phase, const Style& style) {
  const std::string attempts = phase.attempts > 1 ? fmt::format(" after {} attempts", phase.attempts) : "";
  if (phase.verdict == Verdict::clean) return "clean" + attempts;
  return fmt::format("{}{} [{}]", style.paint(tone_of(phase.verdict), name_of(phase.verdict)), attempts,
                     reasons_text(phase));
}

/// A phase with a metric of its name is a case, and has only the metric's line.
void add_phase_lines(std::vector<DetailLine>& lines, const Summary& summary, const Style& style) {
  std::set<std::string_view> cases;
  for (const Metric& metric : summary.metrics) cases.insert(metric.name);
  std::size_t found = 0;
  for (const Phase& phase : summary.phases) {
    if (cases.contains(phase.name) || ++found > most_phase_lines) continue;
    const std::size_t count = phase.stretches.size();
    const std::string energy = summary.phases.size() > most_phases_in_full ? brief_energy_text(phase.energy)
                                                                           : joules_text(phase.energy, style);
    const bool is_plain = phase.verdict == Verdict::clean && phase.attempts == 1;
    lines.push_back({"phase", fmt::format("{}: {}{}, {}{}{}", printable(phase.name), to_text(phase.duration),
                                          count > 1 ? fmt::format(" in {} stretches", count) : "",
                                          phase.energy.amount ? "" : "energy ", energy,
                                          is_plain ? "" : "; " + verdict_text(phase, style))});
  }
  add_count_of_the_rest(lines, found, most_phase_lines);
}

void add_metric_lines(std::vector<DetailLine>& lines, const Summary& summary, const Style& style) {
  std::map<std::string_view, const Phase*> remarkable;
  for (const Phase& phase : summary.phases)
    if (phase.verdict != Verdict::clean || phase.attempts > 1) remarkable.emplace(phase.name, &phase);
  const std::span metrics{summary.metrics};
  std::size_t found = 0;
  for (const Metric& metric : metrics) {
    if (!metric.value || ++found > most_metric_lines) continue;
    const auto phase = remarkable.find(metric.name);
    lines.push_back(
        {"metric", fmt::format("{}: {}{}{}", printable(metric.name),
                               style.paint(Tone::strong, metric_text(*metric.value, metric.unit)),
                               metric.better == Better::higher ? " (higher is better)" : "",
                               phase == remarkable.end() ? "" : "; " + verdict_text(*phase->second, style))});
  }
  add_count_of_the_rest(lines, found, most_metric_lines);

  std::size_t missing = 0;
  for (const Metric& metric : metrics) {
    if (metric.value || ++missing > most_metric_lines) continue;
    const Error why = metric.error.value_or(Error{"the record gives no reason"});
    lines.push_back(
        {"warning", style.paint(Tone::doubtful, printable(fmt::format("the metric {} is missing: {}",
                                                                      metric.name, why.what)))});
    if (!why.next_step.empty()) lines.push_back({"", "next: " + printable(why.next_step)});
  }
  add_count_of_the_rest(lines, missing, most_metric_lines);
}

/// A run's time, energy, phases and metrics, for its terminal summary.
std::vector<DetailLine> describe_part(const Summary& summary, const Style& style) {
  std::vector<DetailLine> lines;
  if (summary.duration) {
    lines.push_back({"time", judged_time_text(summary)});
    if (const auto remark = window_remark(summary)) lines.push_back({"window", *remark});
    lines.push_back({"energy", joules_text(summary.energy, style)});
  }
  add_phase_lines(lines, summary, style);
  add_metric_lines(lines, summary, style);
  return lines;
}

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
                           line.text(places_), when_text(line, summary_));
      add_next_step(finding.next_step);
    }
    add_more(reasons.size(), most_reasons, "findings");
    if (summary_.phases.size() > 1) add_detail("phases", phases_text(summary_));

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

std::string early_verdict_text(const Summary& summary) {
  const Phase& phase = summary.phases.front();
  const Places places{summary};
  std::string text = fmt::format("{}: {}{}\n", printable(phase.name), name_of(phase.verdict),
                                 summary.simulated ? " (simulated)" : "");
  for (const FoldedFinding& line : fold_findings(phase.findings, places))
    text +=
        fmt::format("  {}: {}{}\n", name_of(line.first->rule), line.text(places), when_text(line, summary));
  return text;
}

std::string render_summary(const Summary& summary, const Style& style, const Timeline& timeline) {
  return SummaryText{summary, style, timeline}.render();
}

}  // namespace gputare
