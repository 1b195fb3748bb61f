#include "base/text.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <initializer_list>
#include <map>
#include <span>
#include <tuple>

#include "base/quantity_text.hpp"
#include "commands/compare/analysis.hpp"
#include "commands/compare/figures.hpp"
#include "commands/compare/output.hpp"
#include "output/table.hpp"

namespace gputare::comparing {
namespace {

constexpr std::array changes_by_gravity{Change::worse, Change::better, Change::undecided, Change::same};

std::string share_text(Ratio share) { return fmt::format("{:.6g}%", share.value * 100); }

/// A change in percent, with a second decimal where the first would not show the interval.
std::string shift_text(const Contrast& contrast, double shift, bool is_signed) {
  const int decimals = contrast.interval && contrast.interval->high - contrast.interval->low < 0.003 ? 2 : 1;
  const double scale = std::pow(10, decimals);
  const double rounded = std::round(shift * 100 * scale) / scale + 0.0;  // The sum has no negative zero.
  if (std::abs(rounded) >= 1e6) return fmt::format("{:+.1e}", rounded);
  return is_signed ? fmt::format("{:+.{}f}", rounded, decimals) : fmt::format("{:.{}f}", rounded, decimals);
}

std::string signed_interval(const Contrast& contrast) {
  if (!contrast.interval) return "-";
  return fmt::format("{} to {}%", shift_text(contrast, contrast.interval->low - 1, true),
                     shift_text(contrast, contrast.interval->high - 1, true));
}

std::string signed_change(const Contrast& contrast) {
  return shift_text(contrast, contrast.estimate.ratio() - 1, true) + '%';
}

bool is_a_change(Change change) { return change == Change::worse || change == Change::better; }

std::string what_would_decide(const Comparison& comparison, const Contrast& contrast) {
  if (contrast.is_of_unequal_work) return "that decides nothing, as work was left undone";
  if (!contrast.interval) return "an interval takes 2 runs of each at least, or 3 against a single one";
  if (contrast.estimate.runs == 1) return "a single run cannot decide it: make more";
  if (!contrast.runs_to_decide)
    return fmt::format("it lies so near the threshold of {} that more runs will hardly decide it",
                       share_text(comparison.threshold));
  return fmt::format("about {} runs of each would decide it", *contrast.runs_to_decide);
}

bool has_difference(const Side& side, std::initializer_list<std::string_view> conditions) {
  return std::ranges::any_of(side.differences, [&](const Difference& difference) {
    return std::ranges::count(conditions, difference.condition) > 0;
  });
}

/// Advice for a change that the difference of clocks could have caused. At most, a metric moves in proportion
/// to the clock.
std::string advice_on_clock(const Comparison& comparison, const Contrast& contrast, double clock_ratio) {
  const double change = contrast.estimate.log_ratio;
  const double of_clock = std::copysign(std::min(std::abs(std::log(clock_ratio)), std::abs(change)), change);
  const double left = std::abs(std::expm1(change - of_clock));
  std::vector<std::string> advice;
  if (left > comparison.threshold.value)
    advice.push_back(fmt::format("the clock can explain {}% at most, which leaves {}%",
                                 shift_text(contrast, std::abs(std::expm1(of_clock)), false),
                                 shift_text(contrast, left, false)));
  // At the power limit, the command's own load is what pulls the clock down.
  const Side& slower = comparison.sides[contrast.change == Change::worse ? contrast.side : 0];
  if (slower.conditions.power_capped)
    advice.push_back(fmt::format(
        "{} runs into the power limit; to compare at equal clocks, lock one that it holds", slower.name));
  return advice.empty() ? "look at the machine, not at your code" : join(advice, "; ");
}

std::string advice_on(const Comparison& comparison, const Contrast& contrast) {
  const Side& side = comparison.sides[contrast.side];
  if (!is_a_change(contrast.change)) return "";
  if (has_difference(side, {"gpu-unused", "metric-warning"})) return ": check that both do the same work";
  if (side.clock_ratio && (*side.clock_ratio < 1) == (contrast.change == Change::worse))
    return ": " + advice_on_clock(comparison, contrast, *side.clock_ratio);
  return has_difference(side, {"gpu", "driver", "settings", "clock-moved"})
             ? ": rule that out before you look at your code"
             : "";
}

std::string typical_text(const ComparedMetric& measure, std::size_t side) {
  if (measure.values[side].empty()) return "-";
  const Typical typical = typical_of(measure.values[side]);
  return metric_text(measure, typical.value) +
         (typical.spread ? fmt::format(" ±{:.1f}%", *typical.spread * 100) : "");
}

/// Whether nothing but the default says which way the metric is better.
bool is_a_guess(const ComparedMetric& measure) {
  return measure.grounds == Grounds::none && measure.name != wall_time && measure.name != gpu_energy;
}

/// The metric as a table's row names it.
std::string row_title(const Comparison& comparison, const ComparedMetric& measure, bool with_direction) {
  std::vector<std::string> remarks;
  if (const auto& old = comparison.sides.front().own_name_of(measure.name); old != measure.name)
    remarks.push_back("was " + old);
  if (with_direction && measure.name != wall_time)
    remarks.push_back(fmt::format("{} is better", name_of(measure.better)));
  return title_of(measure) + (remarks.empty() ? "" : fmt::format(" ({})", join(remarks, "; ")));
}

std::vector<Cell> row_of(const Comparison& comparison, const Contrast& contrast) {
  const ComparedMetric& measure = comparison.measures[contrast.measure];
  const auto runs = contrast.runs_to_decide ? fmt::format(" (needs {} runs)", *contrast.runs_to_decide) : "";
  return {row_title(comparison, measure, true),
          comparison.sides[contrast.side].name,
          typical_text(measure, 0),
          typical_text(measure, contrast.side),
          signed_change(contrast),
          signed_interval(contrast),
          {std::string{name_of(contrast.change)} + runs, tone_of(contrast.change)}};
}

std::vector<Cell> row_of(const Comparison& comparison, const Uncompared& row) {
  const ComparedMetric& measure = comparison.measures[row.measure];
  return {row_title(comparison, measure, false),
          comparison.sides[row.side].name,
          typical_text(measure, 0),
          typical_text(measure, row.side),
          "-",
          "-",
          {std::string{name_of(row.obstacle)}, tone_of(row.obstacle)}};
}

std::string text_or_dash(const auto& quantity) { return quantity ? to_text(*quantity) : "-"; }

/// What lies beyond these limits is in the table, or in the JSON.
constexpr std::size_t most_sentences = 4;
constexpr std::size_t most_left_out = 8;

std::string render_table(Table table, const Style& style) {
  for (auto& [heading, is_numeric] : table.columns)
    std::ranges::transform(heading, heading.begin(),
                           [](unsigned char c) { return static_cast<char>(std::toupper(c)); });
  return '\n' + to_terminal(table, style);
}

std::string render_answer(const Comparison& comparison, const Style& style) {
  const std::string_view mark = comparison.simulated ? " (simulated)" : "";
  std::string text;
  if (const auto& doubt = comparison.doubt; doubt && comparison.verdict) {
    const Tone tone = comparison.verdict == Verdict::contaminated ? Tone::bad : Tone::doubtful;
    text = fmt::format("{}{}: {}\n  next: {}\n", style.paint(tone, name_of(*comparison.verdict)), mark,
                       printable(doubt->what), printable(doubt->next_step));
  }
  const auto& uncompared = comparison.uncompared;
  for (const Uncompared& row : std::span{uncompared}.first(std::min(uncompared.size(), most_sentences)))
    if (row.obstacle == Obstacle::failed)
      text += fmt::format("{}{}: {}\n", style.paint(Tone::bad, name_of(row.obstacle)), mark,
                          printable(describe(comparison, row)));
  const auto contrasts = gravest_first(comparison);
  const std::string_view so_far = comparison.was_cut_short ? " so far" : "";
  for (const Contrast* const contrast :
       std::span{contrasts}.first(std::min(contrasts.size(), most_sentences)))
    text += fmt::format("{}{}{}: {}\n", style.paint(tone_of(contrast->change), name_of(contrast->change)),
                        so_far, mark, printable(describe(comparison, *contrast)));
  if (contrasts.size() > most_sentences || !uncompared.empty())
    text += fmt::format("in all: {}\n", tally_of(comparison));
  return text;
}

std::string render_details(const Comparison& comparison, const Style& style) {
  std::string text;
  const auto add = [&](std::string_view label, std::string_view detail) {
    text += fmt::format("{} {}\n", style.paint(Tone::faint, fmt::format("{:<9}", label)), printable(detail));
  };
  if (!comparison.contrasts.empty()) {
    const SideConditions& first = comparison.sides.front().conditions;
    if (comparison.is_paired())
      add("GPU", fmt::format("{}; settings: {}", either_of(first.models), either_of(first.settings)));
    add("method", method_of(comparison));
  }
  const auto left_out = left_out_lines(comparison);
  for (const auto& line : std::span{left_out}.first(std::min(left_out.size(), most_left_out)))
    add("left out", line);
  if (left_out.size() > most_left_out)
    add("", fmt::format("and {} more: --json lists all", left_out.size() - most_left_out));
  for (const Error& note : comparison.notes)
    add("note", note.what + (note.next_step.empty() ? "" : ": " + note.next_step));
  if (comparison.is_paired()) add("records", comparison.folder.native());
  return text;
}

}  // namespace

std::string title_of(const ComparedMetric& measure) {
  return measure.name == wall_time ? "wall time" : measure.name;
}

std::string metric_text(const ComparedMetric& measure, double value) {
  constexpr std::array<std::pair<double, std::string_view>, 3> fractions{
      {{1e-6, "ns"}, {1e-3, "us"}, {1, "ms"}}};
  std::string_view unit = measure.unit;
  for (const auto& [below, name] : fractions)
    if (unit == "s" && value < below) {
      value *= 1000 / below;
      unit = name;
    }
  const auto digits =
      value >= 1000 && value < 1e9 ? fmt::format("{:.0f}", value) : fmt::format("{:#.4g}", value);
  return unit.empty() ? digits : fmt::format("{} {}", digits, unit);
}

std::string describe_change(const Comparison& comparison, const Contrast& contrast) {
  if (!is_a_change(contrast.change) || !contrast.interval)
    return signed_change(contrast) +
           (contrast.interval ? fmt::format(" ({})", signed_interval(contrast)) : "");
  const bool rose = contrast.estimate.log_ratio > 0;
  const bool is_time = comparison.measures[contrast.measure].name == wall_time;
  const auto size = [&](double ratio) { return shift_text(contrast, std::abs(ratio - 1), false); };
  const auto [low, high] = *contrast.interval;
  return fmt::format("{}% {} ({} to {}%)", size(contrast.estimate.ratio()),
                     is_time ? (rose ? "slower" : "less time") : (rose ? "higher" : "lower"),
                     size(rose ? low : high), size(rose ? high : low));
}

std::string describe(const Comparison& comparison, const Contrast& contrast) {
  const ComparedMetric& measure = comparison.measures[contrast.measure];
  const Side& side = comparison.sides[contrast.side];
  const bool is_time = measure.name == wall_time;
  const std::string subject = is_time ? side.name : fmt::format("{}'s {}", side.name, measure.name);
  const std::string change = describe_change(comparison, contrast);
  std::string text;
  if (contrast.change == Change::same) {
    text = fmt::format("{} is within {} of A: {}", subject, share_text(comparison.threshold), change);
  } else if (contrast.change == Change::undecided) {
    text = fmt::format("{} differs by {}; {}", subject, change, what_would_decide(comparison, contrast));
  } else {
    text =
        fmt::format("{} {} {}", subject, is_time && contrast.estimate.log_ratio < 0 ? "takes" : "is", change);
    if (is_a_guess(measure) && is_a_change(contrast.change)) {
      text += fmt::format(", where lower is taken to be better (if it is not, add --higher-is-better {})",
                          shell_words(std::array{measure.name}));
    } else if (!is_time) {
      text += fmt::format(", where {} is better", name_of(measure.better));
    }
  }
  for (const Difference& difference : side.differences)
    text += (is_a_change(contrast.change) ? ", and " : "; ") + difference.message;
  return text + advice_on(comparison, contrast);
}

std::string describe(const Comparison& comparison, const Uncompared& row) {
  const ComparedMetric& measure = comparison.measures[row.measure];
  const std::string& side = comparison.sides[row.side].name;
  if (row.obstacle == Obstacle::added) return fmt::format("{} has {}, and A does not", side, measure.name);
  if (row.obstacle == Obstacle::removed) return fmt::format("A has {}, and {} does not", measure.name, side);
  if (row.obstacle == Obstacle::undecided)
    return fmt::format("{} has no undisturbed runs to compare", title_of(measure));
  std::vector<std::string> failures;
  for (const auto& [failed, cause] : measure.failures)
    if (failed == 0 || failed == row.side)
      failures.push_back(fmt::format("{}'s {} has no figure: {}", side_name(failed), measure.name, cause));
  return join(failures, "; ");
}

Tone tone_of(Obstacle obstacle) {
  if (obstacle == Obstacle::failed) return Tone::bad;
  return obstacle == Obstacle::undecided ? Tone::doubtful : Tone::faint;
}

Tone tone_of(Change change) {
  if (change == Change::worse) return Tone::bad;
  return change == Change::undecided ? Tone::doubtful : Tone::good;
}

std::vector<const Contrast*> gravest_first(const Comparison& comparison) {
  std::vector<const Contrast*> sorted;
  sorted.reserve(comparison.contrasts.size());
  for (const Contrast& contrast : comparison.contrasts) sorted.push_back(&contrast);
  std::ranges::sort(sorted, {}, [](const Contrast* contrast) {
    return std::tuple{std::ranges::find(changes_by_gravity, contrast->change),
                      is_a_change(contrast->change) ? -std::abs(contrast->estimate.log_ratio) : 0, contrast};
  });
  return sorted;
}

std::string tally_of(const Comparison& comparison) {
  std::map<std::string_view, int> rows;
  for (const Contrast& contrast : comparison.contrasts) ++rows[name_of(contrast.change)];
  for (const Uncompared& row : comparison.uncompared) ++rows[name_of(row.obstacle)];
  std::vector<std::string> counts;
  for (const std::string_view outcome :
       {"failed", "worse", "better", "undecided", "same", "removed", "added"})
    if (const int count = rows[outcome]; count > 0) counts.push_back(fmt::format("{} {}", count, outcome));
  return join(counts, ", ");
}

std::string method_of(const Comparison& comparison) {
  const std::size_t count = comparison.contrasts.size();
  return fmt::format(
      "{}; threshold {}; {} confidence{}",
      comparison.is_paired()
          ? fmt::format("paired by round, in the order of --seed {}", comparison.seed.value_or(0))
          : "unpaired, so whatever else changed between the runs counts too",
      share_text(comparison.threshold), share_text(comparison.confidence),
      count > 1 ? fmt::format(" for all {} intervals at once", count) : "");
}

std::vector<std::string> left_out_lines(const Comparison& comparison) {
  std::vector<std::string> lines;
  for (const ComparedRun& trial : comparison.trials) {
    const auto& failure = comparison.failure;
    const Path record = trial.summary.record;
    const std::string place = trial.round ? "the round of " + record.filename().native() : record.native();
    if (!trial.reason.empty() && (!failure || failure->error.what != trial.reason))
      lines.push_back(fmt::format("{}: {}", place, trial.reason));
    std::map<std::string_view, std::vector<std::string>> by_reason;
    for (const auto& [metric, reason] : trial.left_out)
      if (!reason.empty()) by_reason[reason].push_back(metric);
    for (const auto& [reason, metrics] : by_reason)
      lines.push_back(fmt::format("{} in {}: {}", list_of(metrics), place, reason));
  }
  return lines;
}

Table contrast_table(const Comparison& comparison) {
  Table table{{{"Metric"},
               {"Side"},
               {"A's figure", true},
               {"Its figure", true},
               {"Change", true},
               {"Interval", true},
               {"Outcome"}}};
  // Markdown cuts a long table short, so the rows that are the same come last.
  const auto contrasts = gravest_first(comparison);
  for (const Uncompared& row : comparison.uncompared)
    if (row.obstacle == Obstacle::failed) table.rows.push_back(row_of(comparison, row));
  for (const Contrast* const contrast : contrasts)
    if (contrast->change != Change::same) table.rows.push_back(row_of(comparison, *contrast));
  for (const Uncompared& row : comparison.uncompared)
    if (row.obstacle != Obstacle::failed) table.rows.push_back(row_of(comparison, row));
  for (const Contrast* const contrast : contrasts)
    if (contrast->change == Change::same) table.rows.push_back(row_of(comparison, *contrast));
  return table;
}

Table side_table(const Comparison& comparison) {
  Table table{{{"Side"},
               {"Runs", true},
               {"Clock", true},
               {"Temp", true},
               {"Power", true},
               {"Energy", true},
               {"Command"}}};
  for (const Side& side : comparison.sides) {
    const SideConditions& conditions = side.conditions;
    table.rows.push_back(
        {side.name, std::to_string(side.counted.size()),
         conditions.clocks.empty() ? "-" : to_text(Megahertz{typical_of(conditions.clocks).value}),
         text_or_dash(conditions.temperature), text_or_dash(conditions.power),
         text_or_dash(conditions.energy), side.command});
  }
  return table;
}

std::string render_comparison(const Comparison& comparison, const Style& style) {
  std::string text = render_answer(comparison, style);
  if (comparison.has_rows())
    text +=
        render_table(contrast_table(comparison), style) + render_table(side_table(comparison), style) + '\n';
  return comparison.trials.empty() ? text : text + render_details(comparison, style);
}

}  // namespace gputare::comparing
