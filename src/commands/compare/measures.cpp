#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <span>

#include "base/text.hpp"
#include "commands/compare/analysis.hpp"
#include "judge/metrics/meaning.hpp"
#include "judge/verdict/conclusion.hpp"

namespace gputare::comparing {
namespace {

constexpr std::size_t most_metrics_named = 12;

Metric time_of(const Summary& run) {
  Metric time{.name = std::string{wall_time}, .unit = "s"};
  if (run.duration) {
    time.value = run.duration->count();
  } else if (!run.findings.empty()) {
    time.error = {run.findings.front().message, run.findings.front().next_step};
  }
  return time;
}

Result<double> usable_value(const Metric& metric, const Summary& run) {
  if (metric.value > 0) return *metric.value;
  const auto what =
      fmt::format("{} of {} ({})", metric.name == wall_time ? "the time" : "the metric " + metric.name,
                  command_text(run.command), run.record);
  if (!metric.value) {
    const Error cause =
        metric.error.value_or(Error{"the run has none of that name", "give every run the same --metric"});
    return fail(fmt::format("{} is missing: {}", what, cause.what), cause.next_step);
  }
  return fail(fmt::format("{} is {}, and a ratio needs figures above zero", what, *metric.value),
              "choose a metric that is a time, a rate or a size, or print this one with more digits");
}

/// Whether the benchmark gave a number for the metric, but one that measures nothing.
bool is_void(const Metric& metric) {
  return !metric.value && (metric.flaw == Flaw::no_time || (metric.flaw && metric.completed_requests));
}

std::string list_of(std::span<const std::string> names) {
  const std::size_t shown = std::min(names.size(), most_metrics_named);
  return join(names.first(shown), ", ") +
         (shown < names.size() ? fmt::format(" and {} more", names.size() - shown) : "");
}

bool is_named_by(const MetricSpec& spec, const std::string& name) {
  return spec.name.empty() || name == spec.name || name.starts_with(spec.name + '/');
}

std::vector<Metric> metrics_to_compare(const Summary& first, std::span<const MetricSpec> wanted) {
  std::vector<Metric> metrics = first.metrics;
  std::erase_if(metrics, [&](const Metric& metric) {
    return !wanted.empty() && std::ranges::none_of(wanted, [&](const MetricSpec& spec) {
      return is_named_by(spec, metric.name);
    });
  });
  for (const MetricSpec& spec : wanted)
    if (std::ranges::none_of(metrics, [&](const Metric& metric) { return is_named_by(spec, metric.name); }))
      metrics.push_back(
          spec.name == wall_time
              ? time_of(first)
              : Metric{.name = spec.name.empty() ? spec.file.value_or("").native() : spec.name});
  if (metrics.empty()) metrics.push_back(time_of(first));
  return metrics;
}

/// A compared metric, while the runs are being added to it.
struct Gathered {
  ComparedMetric measure;
  /// Why the metric has no value, in the first run in which it is void.
  std::optional<Error> gap;
  bool is_always_zero = true;
};

// --higher-is-better is easily left off an older run, and that must not turn the answer round.
Result<> take_direction(ComparedMetric& measure, const Metric& metric) {
  if (metric.grounds == measure.grounds && metric.better != measure.better)
    return fail(fmt::format("the runs disagree on whether more of the metric {} is better", measure.name),
                "say which, with --higher-is-better or --lower-is-better");
  if (metric.grounds > measure.grounds) {
    measure.better = metric.better;
    measure.grounds = metric.grounds;
  }
  return {};
}

Result<> add_run(std::vector<Gathered>& all, std::size_t side, const Summary& run) {
  const Metric time = time_of(run);
  std::map<std::string_view, const Metric*> by_name{{wall_time, &time}};
  for (const Metric& metric : run.metrics) by_name[metric.name] = &metric;
  for (auto& [measure, gap, is_always_zero] : all) {
    const auto found = by_name.find(measure.name);
    const Metric missing{.name = measure.name};
    const Metric& metric = found != by_name.end() ? *found->second : missing;
    const auto value = usable_value(metric, run);
    if (!value && !is_void(metric)) return fail(value.error());
    is_always_zero = is_always_zero && was_a_time_of_zero(metric);
    if (!value && !gap) gap = value.error();
    if (!value) continue;
    if (auto agreed = take_direction(measure, metric); !agreed) return agreed;
    if (left_work_undone(metric) && !accepts_unfinished_work(run)) measure.unfinished_sides.insert(side);
    measure.values[side].push_back(*value);
  }
  return {};
}

// A server that does not stream has no time between tokens, and its other metrics still count.
Result<> keep_whole_measures(Comparison& comparison, std::vector<Gathered> all) {
  std::vector<std::string> zeros;
  for (auto& [measure, gap, is_always_zero] : all) {
    if (!gap) {
      comparison.measures.push_back(std::move(measure));
    } else if (is_always_zero) {
      zeros.push_back(measure.name);
    } else if (!comparison.lost_metric) {
      comparison.lost_metric = gap;
    }
  }
  if (zeros.size() == all.size()) return fail(all.front().gap.value_or(Error{}));
  if (!zeros.empty())
    comparison.notes.push_back({"not compared, as a time of zero is no figure: " + list_of(zeros)});
  return {};
}

// A change that adds a case to a benchmark is no regression.
void note_new_metrics(Comparison& comparison, const Side& side, const Summary& first) {
  std::set<std::string> known;
  for (const Metric& metric : first.metrics) known.insert(metric.name);
  std::vector<std::string> added;
  for (const Metric& metric : comparison.trials[side.counted.front()].summary.metrics)
    if (!known.contains(metric.name)) added.push_back(metric.name);
  if (!added.empty())
    comparison.notes.push_back(
        {fmt::format("not compared, as {} has them and A does not: {}", side.name, list_of(added))});
}

}  // namespace

Result<> check_metrics(const Summary& run) {
  const auto metrics = metrics_to_compare(run, {});
  const bool has_no_time = std::ranges::count(metrics, Flaw::no_time, &Metric::flaw) == std::ssize(metrics);
  for (const Metric& metric : metrics)
    if (const auto value = usable_value(metric, run); !value && (has_no_time || !is_void(metric)))
      return fail(value.error());
  return {};
}

std::optional<double> metric_in(const Summary& run, std::string_view name) {
  const auto found = std::ranges::find(run.metrics, name, &Metric::name);
  if (found != run.metrics.end()) return found->value;
  return name == wall_time ? time_of(run).value : std::nullopt;
}

Result<> gather_measures(Comparison& comparison, std::span<const MetricSpec> wanted) {
  const auto& sides = comparison.sides;
  const Summary& first = comparison.trials[sides.front().counted.front()].summary;
  std::vector<Gathered> measures;
  for (const Metric& metric : metrics_to_compare(first, wanted))
    measures.push_back({{metric.name, metric.unit, metric.better,
                         std::vector<std::vector<double>>(sides.size()), metric.grounds}});
  for (std::size_t side = 0; side < sides.size(); ++side) {
    for (const std::size_t trial : sides[side].counted)
      if (auto added = add_run(measures, side, comparison.trials[trial].summary); !added) return added;
    note_new_metrics(comparison, sides[side], first);
  }
  return keep_whole_measures(comparison, std::move(measures));
}

}  // namespace gputare::comparing
