#include "base/text.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <span>

#include "base/quantity_text.hpp"
#include "commands/sweep/output.hpp"
#include "output/table.hpp"
#include "record/model/metric.hpp"

namespace gputare::sweep {
namespace {

using output::Paragraph;

constexpr std::size_t most_metrics_shown = 3;
constexpr std::size_t most_objections_shown = 5;
constexpr double misfit_worth_telling = 0.05;

std::string_view limiter_text(Limiter limiter) {
  if (limiter == Limiter::power) return "power limit";
  return limiter == Limiter::heat ? "heat" : "no reason given";
}

/// Four digits, and no exponent for a large number.
std::string digits_of(double value) {
  return std::abs(value) >= 1000 && std::abs(value) < 1e12 ? fmt::format("{:.0f}", value)
                                                           : fmt::format("{:#.4g}", value);
}

std::string estimate_text(const std::optional<Estimate>& estimate) {
  if (!estimate) return "n/a";
  if (!estimate->margin || estimate->mean == 0) return digits_of(estimate->mean);
  return fmt::format("{} ±{:.1f}%", digits_of(estimate->mean),
                     100 * *estimate->margin / std::abs(estimate->mean));
}

std::string name_of_point(const Study& study, std::size_t point) {
  return setting_text(study.points[point].setting, study.axis);
}

std::span<const StudiedMetric> metrics_shown(const Study& study) {
  return std::span{study.metrics}.first(std::min(study.metrics.size(), most_metrics_shown));
}

std::string scaling_text(const Scaling& fit, std::string_view of) {
  const auto whole = [](double share) { return std::lround(100 * share); };
  return fmt::format("{}% of {} at {} scales with the clock ({} to {}%)", whole(fit.share), of,
                     to_text(fit.at), whole(fit.share_low), whole(fit.share_high));
}

/// A kernel that meets the memory's limit at some clock has a knee, which the curve cannot follow.
std::string misfit_text(const Study& study, const Scaling& fit) {
  double worst = misfit_worth_telling;
  std::string text;
  for (const SweepPoint& point : study.points) {
    if (!point.time || !point.clock) continue;
    const double miss = std::abs(point.time->mean - fit.cost_at(*point.clock));
    if (miss <= point.time->margin.value_or(0) || miss / point.time->mean <= worst) continue;
    worst = miss / point.time->mean;
    text = fmt::format("; but that misses {} by {}, so trust the table",
                       setting_text(point.setting, study.axis), to_text(Ratio{worst}));
  }
  return text;
}

void add_scaling(std::vector<Paragraph>& said, const Study& study) {
  if (const auto& fit = study.time_scaling) {
    said.push_back({fmt::format("{}: t = {:.3f} s {} {:.3f} s × {} / clock{}", scaling_text(*fit, "the time"),
                                std::round(fit->fixed * 1000) / 1000 + 0.0, fit->scaled < 0 ? '-' : '+',
                                std::abs(fit->scaled), to_text(fit->at), misfit_text(study, *fit))});
  } else if (study.points.size() > 1 && study.verdict == Verdict::clean) {
    said.push_back(
        {"how the time scales is not known: that takes three runs that use a GPU, at clocks that lie 5% "
         "apart"});
  }
  for (const StudiedMetric& metric : metrics_shown(study))
    if (metric.scaling) said.push_back({scaling_text(*metric.scaling, metric.name)});
  if (study.assumes_locks && study.time_scaling)
    said.push_back({"that takes the lock for the clock where the GPU was not busy enough to show it"});
}

std::string beside_the_highest(const Study& study, const SweepPoint& least) {
  const SweepPoint& highest = study.points.back();
  if (&highest == &least || !highest.energy || highest.energy->mean <= 0 || !highest.time || !least.time)
    return "";
  const double longer = least.time->mean / highest.time->mean - 1;
  return fmt::format(", {} less than at {}, for {} {} time",
                     to_text(Ratio{1 - least.energy->mean / highest.energy->mean}),
                     setting_text(highest.setting, study.axis), to_text(Ratio{std::abs(longer)}),
                     longer < 0 ? "less" : "more");
}

void add_least_energy(std::vector<Paragraph>& said, const Study& study, const LeastEnergy& least) {
  const SweepPoint& point = study.points[least.point];
  const auto name = name_of_point(study, least.point);
  said.push_back({fmt::format("least energy at {}: {}{}", name, to_text(Joules{point.energy->mean}),
                              beside_the_highest(study, point))});
  if (least.at_edge) {
    const bool is_lowest =
        std::ranges::none_of(std::span{study.points}.first(least.point),
                             [](const SweepPoint& lower) { return lower.energy.has_value(); });
    said.back().next_step = fmt::format("that is the edge of what was tried, so sweep {} too if the GPU can",
                                        is_lowest ? "lower" : "higher");
  }
  std::vector<std::string> ties;
  ties.reserve(least.ties.size());
  for (const std::size_t other : least.ties) ties.push_back(name_of_point(study, other));
  if (!ties.empty())
    said.push_back({fmt::format("these runs do not tell its energy from that at {}", join(ties, ", "))});
}

/// A warning about unfinished work that the user accepts. Other unfinished work is reported as an objection.
std::optional<Error> metric_warning_at(const SweepPoint& point) {
  for (const PointRun& trial : point.trials)
    if (auto warning = warning_in(trial.metrics); warning && trial.accepts_unfinished_work) return warning;
  return std::nullopt;
}

std::optional<Paragraph> holding_text(const Study& study) {
  const auto sagged = std::ranges::find(study.points, ClockStatus::sagged, &SweepPoint::hold);
  const auto failed = sagged == study.points.end()
                          ? ""
                          : fmt::format("{} did not hold ({})", setting_text(sagged->setting, study.axis),
                                        limiter_text(sagged->limiter));
  if (study.search) {
    if (!study.highest_held) return std::nullopt;
    return Paragraph{fmt::format("the highest clock that holds is {}: it held in {}, and {}",
                                 name_of_point(study, *study.highest_held),
                                 counted(study.points[*study.highest_held].trials.size(), "run"),
                                 failed.empty() ? "the GPU has no higher" : failed),
                     Tone::good};
  }
  if (failed.empty()) return std::nullopt;
  return Paragraph{study.highest_held
                       ? fmt::format("{}, and {} did", failed, name_of_point(study, *study.highest_held))
                       : failed,
                   Tone::doubtful, "find the highest clock that holds with --clocks auto"};
}

/// "yes", "no: power limit" ...; in a sweep of power limits, what kept the clock down.
Cell hold_cell(const SweepPoint& point, Axis axis) {
  if (point.trials.empty()) return {"disturbed", Tone::bad};
  if (axis == Axis::power_limit) {
    if (point.limiter == Limiter::none) return "nothing";
    return std::string{limiter_text(point.limiter)};
  }
  if (point.hold == ClockStatus::held) return {"yes", Tone::good};
  if (point.hold == ClockStatus::unverified) return {"not known", Tone::faint};
  const auto how_often = point.sagged_runs < std::ssize(point.trials)
                             ? fmt::format("not in {} of {}", point.sagged_runs, point.trials.size())
                             : "no";
  return {fmt::format("{}: {}", how_often, limiter_text(point.limiter)), Tone::doubtful};
}

std::string paragraph_text(const output::Paragraph& paragraph, const Style& style) {
  const auto words = printable(paragraph.text);
  return (paragraph.tone ? style.paint(*paragraph.tone, words) : words) + '\n' +
         (paragraph.next_step.empty() ? "" : fmt::format("  next: {}\n", printable(paragraph.next_step)));
}

}  // namespace

Tone tone_of(const Study& study) {
  if (study.failure || study.verdict == Verdict::contaminated) return Tone::bad;
  return study.verdict == Verdict::clean ? Tone::good : Tone::doubtful;
}

std::string describe_trial(const PointRun& trial, Axis axis) {
  std::string text =
      setting_text(trial.setting, axis) + ": " + (trial.time ? to_text(*trial.time) : "no time");
  if (trial.power) text += ", " + to_text(*trial.power);
  if (trial.clock && (axis == Axis::power_limit || trial.hold == ClockStatus::sagged))
    text += ", " + to_text(*trial.clock);
  if (trial.hold == ClockStatus::sagged) text += fmt::format(", not held ({})", limiter_text(trial.limiter));
  return text;
}

Table points_table(const Study& study) {
  const bool of_clocks = study.axis == Axis::clock;
  Table table{{{of_clocks ? "Lock" : "Limit", true}, {"Clock", true}, {"Runs", true}, {"Time (s)", true}}};
  for (const StudiedMetric& metric : metrics_shown(study))
    table.columns.push_back({metric.name + (metric.unit.empty() ? "" : " (" + metric.unit + ")"), true});
  table.columns.insert(table.columns.end(),
                       {{"Power", true}, {"Energy (J)", true}, {of_clocks ? "Held" : "Limited by"}});
  for (const SweepPoint& point : study.points) {
    auto& row = table.rows.emplace_back();
    row = {setting_text(point.setting, study.axis), point.clock ? to_text(*point.clock) : "n/a",
           std::to_string(point.trials.size()), estimate_text(point.time)};
    for (const StudiedMetric& metric : metrics_shown(study))
      row.emplace_back(estimate_text(point.metric(metric.name)));
    row.insert(row.end(), {point.power ? to_text(Watts{point.power->mean}) : "n/a",
                           estimate_text(point.energy), hold_cell(point, study.axis)});
  }
  return table;
}

std::vector<Paragraph> answers(const Study& study) {
  std::vector<Paragraph> said;
  if (!study.search) add_scaling(said, study);
  if (study.least_energy) add_least_energy(said, study, *study.least_energy);
  for (const StudiedMetric& metric : metrics_shown(study))
    if (metric.best_per_watt)
      said.push_back(
          {fmt::format("{} at {}",
                       metric.name == energy_of_a_token ? "least " + metric.name
                                                        : fmt::format("most {} for a watt", metric.name),
                       name_of_point(study, *metric.best_per_watt))});
  if (auto holding = holding_text(study)) said.push_back(std::move(*holding));
  return said;
}

std::optional<Error> note_on_hidden_processes(const Study& study) {
  for (const SweepPoint& point : study.points)
    for (const PointRun& trial : point.trials)
      if (trial.hidden_processes) return trial.hidden_processes;
  return std::nullopt;
}

std::vector<Paragraph> caveats(const Study& study) {
  std::vector<Paragraph> said;
  const std::size_t shown = std::min(study.objections.size(), most_objections_shown);
  for (const Error& objection : std::span{study.objections}.first(shown))
    said.push_back({objection.what, Tone::doubtful, objection.next_step});
  if (shown < study.objections.size())
    said.push_back({fmt::format("and {} more, which --json lists", study.objections.size() - shown)});
  std::size_t disturbed = 0;
  for (const SweepPoint& point : study.points) disturbed += point.disturbed.size();
  for (const SweepPoint& point : study.points)
    if (const auto warning = metric_warning_at(point))
      said.push_back({fmt::format("at {}, {}", setting_text(point.setting, study.axis), warning->what),
                      Tone::doubtful, warning->next_step});
  if (const auto note = note_on_hidden_processes(study))
    said.push_back({note->what, Tone::doubtful, note->next_step});
  if (disturbed > 0) said.push_back({"left out: " + counted(disturbed, "disturbed run")});
  if (study.metrics.size() > most_metrics_shown)
    said.push_back({fmt::format("--json and --csv have all {} metrics", study.metrics.size())});
  return said;
}

std::optional<std::string> flag_to_use(const Study& study) {
  if (!study.highest_held) return std::nullopt;
  if (!study.search && std::ranges::count(study.points, ClockStatus::sagged, &SweepPoint::hold) == 0)
    return std::nullopt;
  const auto& clock = study.points[*study.highest_held].setting;
  return "--lock-clocks " + (clock ? fmt::format("{:.0f}", *clock) : setting_text(clock, study.axis));
}

std::string extent_text(const Study& study) {
  std::size_t runs = 0;
  for (const SweepPoint& point : study.points) runs += point.trials.size();
  auto text = fmt::format("{} at {}", counted(runs, "run"),
                          counted(study.points.size(), study.axis == Axis::clock ? "clock" : "power limit"));
  if (study.gpus.empty()) return text;
  std::vector<int> indexes;
  indexes.reserve(study.gpus.size());
  for (const GpuSummary& gpu : study.gpus) indexes.push_back(gpu.info.index);
  const std::string& model = study.gpus.front().info.name;
  const bool alike =
      std::ranges::all_of(study.gpus, [&](const GpuSummary& gpu) { return gpu.info.name == model; });
  return fmt::format("{} on {}{}", text, label_indexes(indexes), alike ? " (" + model + ")" : "");
}

std::string study_text(const Study& study, const Style& style) {
  if (!study.verdict) return "";
  std::string text = fmt::format("{}{}: {}\n", style.paint(tone_of(study), name_of(*study.verdict)),
                                 study.simulated ? " (simulated)" : "", printable(extent_text(study)));
  if (!study.points.empty()) text += '\n' + to_terminal(points_table(study), style) + '\n';
  for (const auto& paragraphs : {answers(study), caveats(study)})
    for (const auto& paragraph : paragraphs) text += paragraph_text(paragraph, style);
  text += style.paint(Tone::faint, "records: " + printable(study.folder)) + '\n';
  if (const auto flag = flag_to_use(study)) text += "use: " + style.paint(Tone::strong, *flag) + '\n';
  return text;
}

}  // namespace gputare::sweep
