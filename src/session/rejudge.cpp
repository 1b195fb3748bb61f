#include "session/rejudge.hpp"

#include <algorithm>
#include <map>
#include <span>
#include <tuple>
#include <utility>

#include "judge/metrics/meaning.hpp"
#include "judge/metrics/result_files.hpp"
#include "judge/verdict/conclusion.hpp"
#include "judge/verdict/record_judge.hpp"
#include "record/codec/reader.hpp"
#include "session/workload/metric_watch.hpp"

namespace gputare {
namespace {

Result<Summary> judge_events_of(const RunInput& input, RecordJudge& judge, const OnEvent& on_event) {
  const auto observe = [&](const Event& event) {
    judge.observe(event);
    if (on_event) on_event(event);
  };
  if (input.can_be_read_again) judge.read_again_from(input.read);
  return (input.read ? input.read(observe) : read_record(input.name, observe)).map([&] {
    Summary summary = judge.finish();
    summary.record = input.name;
    return summary;
  });
}

/// The metric flags of the command line alone. A config file's --metric and --window are meant for live runs,
/// and by now their files may be those of a later run.
Options typed_metric_flags(const Flags& flags) {
  Options typed;
  const auto of_metrics = metric_flags();
  for (const auto& [option, value] : flags.uses)
    if (find_option(of_metrics, option->name) != nullptr) std::ignore = option->apply(typed, value);
  return typed;
}

/// A part that is named now takes the place of the record's, and does not narrow it.
PartWanted choose_part(const PartWanted& recorded, const Options& layered, const Options& typed) {
  if (layered.metrics.whole_run) return {};
  if (is_a_part(typed.policy.part)) return typed.policy.part;
  return is_a_part(recorded) || layered.policy.part.window ? recorded : layered.policy.part;
}

/// Finds the time in which a stored run's command can have written its files.
class WritingTime {
 public:
  void observe(const Event& event) {
    const Seconds at = event.time.time_since_epoch();
    if (const auto* const header = std::get_if<RunStarted>(&event.body)) {
      to_unix_ = header->unix_time - at;
      is_a_log_ = header->log.has_value();
    }
    // While a run waits in the queue, the one before it is still writing.
    if (std::holds_alternative<CommandStarted>(event.body)) first_ = at;
    last_ = std::max(last_, at);
  }

  /// A log's dates need not be in this host's zone, and it may stop before the benchmark does.
  [[nodiscard]] ResultReader reader() const {
    return ResultReader::after_run(first_ + to_unix_, is_a_log_ ? Seconds::max() : last_ + to_unix_);
  }

 private:
  Seconds to_unix_{0};
  Seconds first_{0};
  Seconds last_{0};
  bool is_a_log_ = false;
};

void read_metrics_anew(std::vector<Metric>& metrics, std::span<const MetricSpec> specs,
                       const ResultReader& files) {
  std::vector<Metric> of_output;
  for (const MetricSpec& spec : specs) {
    const auto recorded = std::ranges::find(metrics, spec.name, &Metric::name);
    if (spec.pattern)
      of_output.push_back(recorded != metrics.end()
                              ? *recorded
                              : metric_of(spec.name, fail("a record does not keep the command's output",
                                                          "give this --metric to gputare run")));
  }
  std::map<std::string, std::size_t> place_of;
  for (std::size_t at = 0; at < metrics.size(); ++at) place_of.emplace(metrics[at].name, at);
  for (Metric& metric : files.metrics(specs, of_output)) {
    const auto place = place_of.find(metric.name);
    if (place == place_of.end()) {
      metrics.push_back(std::move(metric));
      continue;
    }
    Metric& recorded = metrics[place->second];
    if (recorded.grounds > metric.grounds) {
      metric.better = recorded.better;
      metric.grounds = recorded.grounds;
    }
    recorded = std::move(metric);
  }
}

// Of several runs, one may well have written the file, and then the others merely lack the metric.
Result<> check_some_run_is_late_enough(std::span<const Summary* const> runs) {
  std::map<std::string, std::size_t> runs_too_early;
  for (const Summary* const run : runs)
    for (const Metric& metric : run->metrics)
      if (is_of_a_later_run(metric) && ++runs_too_early[metric.name] == runs.size())
        return failed_to("read the metric " + metric.name, *metric.error);
  return {};
}

}  // namespace

Result<Summary> judge_record(const Path& record, const std::function<void(Policy&)>& amend,
                             const OnEvent& on_event) {
  RecordJudge judge{record, amend};
  return judge_events_of({record}, judge, on_event);
}

Result<Summary> judge_record(const Path& record, const Flags& flags, ResultFiles files,
                             const OnEvent& on_event) {
  return judge_input({record}, flags, files, on_event);
}

Result<Summary> judge_input(const RunInput& input, const Flags& flags, ResultFiles files,
                            const OnEvent& on_event) {
  const Options typed = typed_metric_flags(flags);
  Options layered;
  Result<> amended;
  RecordJudge judge{input.name, [&](Policy& policy) {
                      const PartWanted recorded = std::exchange(policy.part, {});
                      layered.policy = policy;
                      amended = apply_user_layers(flags, layered);
                      policy = layered.policy;
                      policy.part = choose_part(recorded, layered, typed);
                    }};
  // A window's times show by themselves whether they are this run's.
  if (const auto window = parse_window(typed.policy.part.window.value_or(""));
      window && files == ResultFiles::read)
    judge.use_window(ResultReader::after_run(0s).window(*window));

  WritingTime writing;
  auto summary = judge_events_of(input, judge, [&](const Event& event) {
    writing.observe(event);
    if (on_event) on_event(event);
  });
  if (!summary) return summary;
  if (!amended) return fail(amended.error());
  if (layered.missing_server && flags.value_of("own")) return fail(*layered.missing_server);
  // The live run has already interpreted the metrics that have grounds, and it also knew the text around
  // them.
  for (Metric& metric : summary->metrics)
    if (metric.grounds == Grounds::none) interpret(metric);
  if (files == ResultFiles::read && summary->verdict && !typed.metrics.specs.empty()) {
    read_metrics_anew(summary->metrics, typed.metrics.specs, writing.reader());
    rejudge_unfinished_work(*summary, layered.policy);
  }
  apply_directions(summary->metrics, layered.metrics.directions);
  return summary;
}

PartWanted part_to_judge(const PartWanted& recorded, const Flags& flags) {
  Options layered;
  std::ignore = apply_user_layers(flags, layered);
  return choose_part(recorded, layered, typed_metric_flags(flags));
}

Result<> check_metric_flags(const Flags& flags, std::span<const Summary* const> runs) {
  if (auto fresh = check_some_run_is_late_enough(runs); !fresh) return fresh;
  auto unused = typed_metric_flags(flags).metrics.directions;
  for (const Summary* const run : runs) {
    if (unused.empty()) break;
    auto metrics = run->metrics;
    unused = apply_directions(metrics, unused);
  }
  return unused.empty() ? Result<>{} : fail(names_no_metric(unused.front()));
}

}  // namespace gputare
