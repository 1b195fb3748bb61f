#include "commands/sweep/study.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "base/text.hpp"
#include "judge/metrics/meaning.hpp"
#include "judge/verdict/conclusion.hpp"
#include "record/model/metric.hpp"

namespace gputare::sweep {
namespace {

/// The point where `value` is least. Gives nothing unless two points or more have a value.
template <class Value>
std::optional<std::size_t> least_point(const std::vector<SweepPoint>& points, Value value) {
  std::vector<std::pair<double, std::size_t>> known;
  for (std::size_t at = 0; at < points.size(); ++at)
    if (const std::optional<double> each = value(points[at])) known.emplace_back(*each, at);
  return known.size() < 2 ? std::nullopt : std::optional{std::ranges::min(known).second};
}

/// Only busy samples tell the clock, and a command that leaves the GPU idle half of the time has none.
std::optional<Megahertz> clock_to_fit(const PointRun& trial, Axis axis) {
  if (trial.clock || axis != Axis::clock || !trial.used_gpu || !trial.time || !trial.setting)
    return trial.clock;
  return Megahertz{*trial.setting};
}

auto best_per_watt(const Study& study, const std::string& name) {
  return least_point(study.points, [&](const SweepPoint& point) -> std::optional<double> {
    const auto rate = point.metric(name);
    if (!rate || rate->mean <= 0 || !point.power) return std::nullopt;
    return point.power->mean / rate->mean;
  });
}

auto least_of_metric(const Study& study, const std::string& name) {
  return least_point(study.points, [&](const SweepPoint& point) {
    const auto estimate = point.metric(name);
    return estimate ? std::optional{estimate->mean} : std::nullopt;
  });
}

void study_metric(const Study& study, StudiedMetric& metric, const std::vector<Cost>& costs) {
  // An energy has a least value somewhere in the range, which the curve of a time cannot follow.
  if (metric.name == energy_of_a_token) {
    if (!study.search) metric.best_per_watt = least_of_metric(study, metric.name);
    return;
  }
  metric.scaling = fit_scaling(costs, study.confidence);
  if (metric.better == Better::higher && !study.search)
    metric.best_per_watt = best_per_watt(study, metric.name);
}

void study_metrics(Study& study) {
  std::map<std::string, std::vector<Cost>> costs;
  std::vector<Cost> times;
  const auto add = [&](std::optional<Megahertz> clock, const Metric& metric) {
    const auto [known, is_new] = costs.try_emplace(metric.name);
    if (is_new) study.metrics.push_back({metric.name, metric.unit, metric.better});
    if (!clock || !metric.value) return;
    const bool is_rate = metric.better == Better::higher && *metric.value > 0;
    known->second.push_back({*clock, is_rate ? 1 / *metric.value : *metric.value});
  };
  for (const SweepPoint& point : study.points) {
    for (const PointRun& trial : point.trials) {
      const auto clock = clock_to_fit(trial, study.axis);
      study.assumes_locks = study.assumes_locks || clock != trial.clock;
      if (clock && trial.time) times.push_back({*clock, trial.time->count()});
      for (const Metric& metric : trial.metrics) add(clock, metric);
    }
  }
  study.time_scaling = fit_scaling(times, study.confidence);
  for (StudiedMetric& metric : study.metrics) study_metric(study, metric, costs[metric.name]);
}

std::optional<std::size_t> find_highest_held(const Study& study) {
  if (study.search && study.search->state != Search::State::found) return std::nullopt;
  std::optional<std::size_t> highest;
  for (std::size_t at = 0; at < study.points.size() && study.points[at].hold != ClockStatus::sagged; ++at) {
    const SweepPoint& point = study.points[at];
    if (point.hold == ClockStatus::held && (!study.search || point.setting == study.search->clock->value))
      highest = at;
  }
  return highest;
}

void object(Study& study, Verdict verdict, Error why) {
  study.verdict = std::max(study.verdict.value_or(verdict), verdict);
  study.objections.push_back(std::move(why));
}

void object_to_points(Study& study) {
  const bool search_is_over = study.search && study.search->state != Search::State::going_on;
  for (const SweepPoint& point : study.points) {
    const auto setting = setting_text(point.setting, study.axis);
    if (!point.disturbed.empty() && std::ssize(point.trials) < study.planned_runs && !search_is_over)
      object(study, Verdict::contaminated,
             {fmt::format("{} has {} of its {} runs, since others were disturbed: {}", setting,
                          point.trials.size(), study.planned_runs, point.disturbed.back().objection),
              "find what disturbs the GPU, or allow more --retries"});
    const auto doubtful = std::ranges::find(point.trials, Verdict::inconclusive, &PointRun::verdict);
    if (doubtful != point.trials.end())
      object(study, Verdict::inconclusive,
             {fmt::format("a run at {} is inconclusive: {}", setting, doubtful->objection),
              "see gputare report " + shell_words(std::vector{doubtful->record})});
  }
}

// A run that reports its own failures is inconclusive already. Other shortfalls show only beside a run that
// did more.
void object_to_unequal_work(Study& study) {
  for (const SweepPoint& point : study.points) {
    const auto short_run = std::ranges::find_if(point.trials, [](const PointRun& trial) {
      return trial.verdict == Verdict::clean && !trial.accepts_unfinished_work && warning_in(trial.metrics);
    });
    if (short_run == point.trials.end()) continue;
    const Error sign = warning_in(short_run->metrics).value_or(Error{});
    object(study, Verdict::inconclusive,
           {fmt::format("a run at {} did less work than it should: {}",
                        setting_text(point.setting, study.axis), sign.what),
            sign.next_step});
  }
}

/// The names of the times that are zero in every run, as those between tokens are where a server does not
/// stream. The set is empty if the runs have no other metric.
std::set<std::string> times_never_measured(const std::vector<PointRun>& trials) {
  std::set<std::string> zeros;
  std::set<std::string> others;
  for (const PointRun& trial : trials)
    for (const Metric& metric : trial.metrics)
      if (trial.counts()) (was_a_time_of_zero(metric) ? zeros : others).insert(metric.name);
  std::erase_if(zeros, [&](const std::string& name) { return others.empty() || others.contains(name); });
  return zeros;
}

void object_to_missing_metrics(Study& study, const std::vector<PointRun>& trials) {
  std::set<std::string> named = times_never_measured(trials);
  for (const PointRun& trial : trials)
    for (const Metric& metric : trial.metrics)
      if (trial.counts() && !metric.value && named.insert(metric.name).second)
        object(study, Verdict::inconclusive,
               {fmt::format("the metric {} is missing at {}: {}", metric.name,
                            setting_text(trial.setting, study.axis), metric.error.value_or(Error{}).what),
                metric.error.value_or(Error{}).next_step});
}

void object_to_search(Study& study, Search::State state) {
  if (state == Search::State::none_holds)
    object(study, Verdict::contaminated,
           {"no clock held, down to " + setting_text(study.points.front().setting, study.axis),
            "the load is not the cause: see gputare check"});
  if (state == Search::State::unverified)
    object(study, Verdict::inconclusive,
           {"the command did not keep a GPU busy for long enough to tell which clock it holds",
            "give it a few seconds of work"});
}

void settle_verdict(Study& study, const Experiment& experiment, const std::vector<PointRun>& trials) {
  if (!trials.empty()) study.verdict = Verdict::clean;
  object_to_points(study);
  object_to_unequal_work(study);
  object_to_missing_metrics(study, trials);
  if (!trials.empty() && std::ranges::none_of(trials, &PointRun::used_gpu)) {
    object(study, Verdict::inconclusive,
           {"the command was not seen to use a GPU",
            "if it drives a server that was already up, name that with --own"});
  } else if (study.search &&
             std::ranges::all_of(trials, [](const PointRun& trial) { return trial.time.has_value(); })) {
    object_to_search(study, study.search->state);
  }
  const bool is_open = study.search && study.search->state == Search::State::going_on;
  if (!study.failure && (!experiment.end || (is_open && study.objections.empty())))
    object(study, Verdict::inconclusive, {"the sweep has not come to its end", "run it again"});
  if (study.failure && study.verdict == Verdict::clean) study.verdict = Verdict::inconclusive;
}

/// The experiment's runs, without the warm-ups and those that failed.
std::vector<PointRun> trials_of(const Experiment& experiment, Axis axis) {
  std::vector<PointRun> trials;
  for (const ExperimentRun& run : experiment.runs)
    if (!run.place.warmup && !run.dropped) trials.push_back(trial_of(run.summary, axis, run.locks));
  return trials;
}

void align_trials(std::vector<PointRun>& trials) {
  std::vector<std::vector<Metric>*> runs;
  for (PointRun& trial : trials)
    if (trial.counts()) runs.push_back(&trial.metrics);
  align_metrics(runs, runs.size());
}

}  // namespace

std::optional<LeastEnergy> find_least_energy(const std::vector<SweepPoint>& points) {
  const auto least = least_point(points, [](const SweepPoint& point) {
    return point.energy ? std::optional{point.energy->mean} : std::nullopt;
  });
  if (!least) return std::nullopt;
  const Estimate best = *points[*least].energy;
  LeastEnergy found{*least};
  bool below = false;
  bool above = false;
  for (std::size_t at = 0; at < points.size(); ++at) {
    const auto& other = points[at].energy;
    if (!other || at == *least) continue;
    (at < *least ? below : above) = true;
    if (best.margin && other->margin && other->mean - best.mean <= std::hypot(*best.margin, *other->margin))
      found.ties.push_back(at);
  }
  found.at_edge = !below || !above;
  return found;
}

Search search_in(const Experiment& experiment, int confirmations) {
  Megahertz step{0};
  for (const ExperimentRun& run : experiment.runs)
    for (const GpuSummary& gpu : run.summary.gpus) step = std::max(step, gpu.info.clock_step.value_or(step));
  return search_after(trials_of(experiment, Axis::clock), step, confirmations);
}

Study study_of(const Experiment& experiment, const ExperimentOptions& options) {
  const ExperimentPlan& plan = experiment.plan;
  Study study{.axis = stored_option(plan, "power-limits") ? Axis::power_limit : Axis::clock,
              .command = plan.commands.empty() ? std::vector<std::string>{} : plan.commands.front(),
              .folder = experiment.folder,
              .confidence = options.confidence,
              .planned_runs = parse_integer<int>(stored_option(plan, "runs").value_or("")).value_or(1),
              .failure = failure_of(experiment)};
  for (const ExperimentRun& run : experiment.runs) {
    study.simulated = study.simulated || run.summary.simulated;
    if (study.gpus.empty() && !run.place.warmup) study.gpus = run.summary.gpus;
  }
  auto trials = trials_of(experiment, study.axis);
  align_trials(trials);
  study.points = points_of(trials, study.confidence);
  if (stored_option(plan, "clocks") == "auto") study.search = search_in(experiment, study.planned_runs);
  if (!study.search && std::ranges::any_of(trials, &PointRun::used_gpu))
    study.least_energy = find_least_energy(study.points);
  study_metrics(study);
  study.highest_held = find_highest_held(study);
  settle_verdict(study, experiment, trials);
  study.exit_code = study.failure
                        ? study.failure->exit_code
                        : exit_code_of(study.verdict.value_or(Verdict::inconclusive), options.policy.fail_on);
  return study;
}

Study study_of_failure(const Error& error) { return {.failure = Halt{.error = error}}; }

}  // namespace gputare::sweep
