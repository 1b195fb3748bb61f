#include "run/rejudge.hpp"

#include <algorithm>
#include <span>
#include <tuple>
#include <utility>

#include "figures/result_files.hpp"
#include "record/reader.hpp"
#include "run/figure_watch.hpp"
#include "run/record_judge.hpp"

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

/// A config file's --metric and --window are for runs: by now, their files may be those of a later one.
Options typed_figure_flags(const Flags& flags) {
  Options typed;
  for (const auto& [option, value] : flags.uses)
    if (std::ranges::count(figure_flags(), option->name, &Option::name) > 0)
      std::ignore = option->apply(typed, value);
  return typed;
}

/// A part that is named now takes the place of the record's, and does not narrow it.
PartWanted choose_part(const PartWanted& recorded, const Options& layered, const Options& typed) {
  if (layered.figures.whole_run) return {};
  if (is_a_part(typed.policy.part)) return typed.policy.part;
  return is_a_part(recorded) || layered.policy.part.window ? recorded : layered.policy.part;
}

void read_figures_anew(std::vector<Figure>& figures, std::span<const MetricSpec> metrics, Seconds started) {
  std::vector<Figure> of_output;
  for (const MetricSpec& metric : metrics) {
    const auto recorded = std::ranges::find(figures, metric.name, &Figure::name);
    if (metric.pattern)
      of_output.push_back(recorded != figures.end()
                              ? *recorded
                              : figure_of(metric.name, fail("a record does not keep the command's output",
                                                            "give this --metric to gputare run")));
  }
  for (Figure& figure : ResultReader::after_run(started).figures(metrics, of_output)) {
    const auto recorded = std::ranges::find(figures, figure.name, &Figure::name);
    if (recorded == figures.end()) {
      figures.push_back(std::move(figure));
    } else {
      figure.better = std::max(figure.better, recorded->better);
      *recorded = std::move(figure);
    }
  }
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
  const Options typed = typed_figure_flags(flags);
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

  Seconds started{0};
  auto summary = judge_events_of(input, judge, [&](const Event& event) {
    if (const auto* const header = std::get_if<RunStarted>(&event.body)) started = header->unix_time;
    if (on_event) on_event(event);
  });
  if (!summary) return summary;
  if (!amended) return fail(amended.error());
  if (files == ResultFiles::read && summary->verdict)
    read_figures_anew(summary->figures, typed.figures.metrics, started);
  prefer_higher(summary->figures, layered.figures.higher_is_better);
  return summary;
}

PartWanted part_to_judge(const PartWanted& recorded, const Flags& flags) {
  Options layered;
  std::ignore = apply_user_layers(flags, layered);
  return choose_part(recorded, layered, typed_figure_flags(flags));
}

Result<> check_higher_is_better(const Flags& flags, std::span<const Summary* const> runs) {
  auto unused = typed_figure_flags(flags).figures.higher_is_better;
  for (const Summary* const run : runs) {
    if (unused.empty()) break;
    auto figures = run->figures;
    unused = prefer_higher(figures, unused);
  }
  return unused.empty() ? Result<>{} : fail(names_no_metric(unused.front()));
}

}  // namespace gputare
