#include "commands/compare/figures.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"
#include "commands/experiment/experiment.hpp"

namespace gputare::comparing {
namespace {

constexpr std::size_t most_metrics_named = 6;

Metric time_of(const Summary& run) {
  Metric time{.name = std::string{wall_time}, .unit = "s"};
  if (run.duration) {
    time.value = run.duration->count();
  } else if (!run.findings.empty()) {
    time.error = {run.findings.front().message, run.findings.front().next_step};
  }
  return time;
}

Metric energy_of(const Summary& run) {
  Metric energy{.name = std::string{gpu_energy}, .unit = "J"};
  if (run.energy.amount) {
    energy.value = run.energy.amount->value;
  } else {
    energy.error = {run.energy.remark.value_or("no energy was measured"),
                    "give the command a second of work at least, on a GPU that reports its power"};
  }
  return energy;
}

bool tells_only_of_unfinished_work(std::span<const Finding> findings) {
  const auto is_another_doubt = [](const Finding& finding) {
    return finding.effect > Effect::note && finding.rule != RuleId::unfinished_work;
  };
  return !findings.empty() && std::ranges::none_of(findings, is_another_doubt);
}

// A result file that cannot be read becomes one metric, which has the name of its --metric or of the file.
bool is_named(const Metric& metric, const Summary& run, std::span<const MetricSpec> sources) {
  if (run.metrics.size() == 1 && !metric.value && !metric.flaw) return true;
  return std::ranges::any_of(sources, [&](const MetricSpec& spec) {
    return metric.name == (spec.name.empty() ? spec.file.value_or("").native() : spec.name);
  });
}

}  // namespace

RunFigures::RunFigures(const Summary& run) : run_(run), time_(time_of(run)), energy_(energy_of(run)) {
  for (const Metric& metric : run.metrics) metrics_.emplace(metric.name, &metric);
  for (const Phase& phase : run.phases) phases_.emplace(phase.name, &phase);
}

const Metric* RunFigures::find(std::string_view name) const {
  if (const auto found = metrics_.find(name); found != metrics_.end()) return found->second;
  if (name == wall_time) return &time_;
  return name == gpu_energy ? &energy_ : nullptr;
}

const Phase* RunFigures::phase_of(std::string_view name) const {
  const auto found = phases_.find(name);
  return found != phases_.end() && metrics_.contains(name) ? found->second : nullptr;
}

bool RunFigures::has_case(std::string_view name) const { return phase_of(name) != nullptr; }

bool RunFigures::has_any_case() const {
  return std::ranges::any_of(run_.metrics, [&](const Metric& metric) { return has_case(metric.name); });
}

Verdict RunFigures::verdict_of(std::string_view name) const {
  const Phase* const phase = phase_of(name);
  const Verdict verdict = phase != nullptr ? phase->verdict : run_.verdict.value_or(Verdict::inconclusive);
  // One case that fails casts no doubt on the others, but it does on the time and the energy of the whole
  // run.
  const auto own = metrics_.find(name);
  const bool is_of_others = verdict == Verdict::inconclusive && own != metrics_.end() &&
                            !own->second->error &&
                            tells_only_of_unfinished_work(phase != nullptr ? phase->findings : run_.findings);
  return is_of_others ? Verdict::clean : verdict;
}

std::string RunFigures::objection_to(std::string_view name) const {
  const Phase* const phase = phase_of(name);
  return gravest_finding(phase != nullptr && !phase->findings.empty() ? phase->findings : run_.findings);
}

Verdict RunFigures::best_verdict_of(std::span<const std::string> names) const {
  if (names.empty()) return run_.verdict.value_or(Verdict::inconclusive);
  Verdict best = Verdict::contaminated;
  for (const std::string& name : names) best = std::min(best, verdict_of(name));
  return best;
}

bool is_under(std::string_view group, std::string_view name) {
  return group.empty() || name == group || (name.starts_with(group) && name[group.size()] == '/');
}

std::vector<std::string> names_to_compare(const Summary& run, std::span<const std::string> wanted) {
  std::vector<std::string> found;
  for (const Metric& metric : run.metrics)
    if (wanted.empty() ||
        std::ranges::any_of(wanted, [&](const std::string& group) { return is_under(group, metric.name); }))
      found.push_back(metric.name);
  for (const std::string& name : wanted)
    if ((name == wall_time || name == gpu_energy) && std::ranges::count(found, name) == 0)
      found.push_back(name);
  if (wanted.empty() && found.empty()) found.emplace_back(wall_time);
  return found;
}

bool is_void(const Metric& metric) {
  return !metric.value && (metric.flaw == Flaw::no_time || (metric.flaw && metric.completed_requests));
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

Result<> check_named_metrics(const Summary& run, std::span<const MetricSpec> sources,
                             std::span<const std::string> wanted) {
  const RunFigures figures{run};
  std::vector<const Metric*> named;
  for (const Metric& metric : run.metrics)
    if (is_named(metric, run, sources)) named.push_back(&metric);
  for (const std::string& name : wanted)
    if (const Metric* const metric = figures.find(name); metric != nullptr && !is_failed_case(*metric))
      named.push_back(metric);
  if (wanted.empty() && run.metrics.empty()) named.push_back(figures.find(wall_time));
  for (const Metric* const metric : named)
    if (const auto value = usable_value(*metric, run);
        !value && !is_void(*metric) && figures.verdict_of(metric->name) != Verdict::contaminated)
      return fail(value.error());
  return {};
}

std::string gravest_finding(std::span<const Finding> findings) {
  if (findings.empty()) return "";
  return fmt::format("{}: {}", name_of(findings.front().rule), findings.front().message);
}

std::string list_of(std::span<const std::string> names) {
  const std::size_t shown = std::min(names.size(), most_metrics_named);
  return join(names.first(shown), ", ") +
         (shown < names.size() ? fmt::format(" and {} more", names.size() - shown) : "");
}

}  // namespace gputare::comparing
