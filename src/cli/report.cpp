#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/text.hpp"
#include "cli/commands.hpp"
#include "cli/conclusion.hpp"
#include "cli/experiment.hpp"
#include "record/folders.hpp"
#include "report/node_json.hpp"
#include "report/run_summary.hpp"
#include "run/console.hpp"
#include "run/rejudge.hpp"
#include "validate/exports.hpp"
#include "validate/text.hpp"
#include "validate/validate.hpp"
#include "verdict/siblings.hpp"

namespace gputare::cli {
namespace {

using exports::JudgedRun;

/// The records of sibling tasks become one run.
Result<std::vector<JudgedRun>> judge_records(const std::vector<Path>& records, const Flags& flags,
                                             Detail detail) {
  std::vector<Summary> summaries;
  summaries.reserve(records.size());
  std::multimap<std::string, Timeline> timelines;
  for (const Path& record : records) {
    if (is_experiment(record))
      return fail(fmt::format("{} is a comparison or a sweep", record.native()),
                  "give it to gputare report alone");
    auto run = judge_with_timeline(record, flags, ResultFiles::read, detail.shared_by(records.size()));
    if (!run) return fail(run.error());
    summaries.push_back(std::move(run->summary));
    timelines.emplace(record, std::move(run->timeline));
  }
  std::vector<const Summary*> all;
  all.reserve(summaries.size());
  for (const Summary& summary : summaries) all.push_back(&summary);
  if (const auto named = check_higher_is_better(flags, all); !named) return fail(named.error());
  auto merged = merge_siblings(std::move(summaries));
  std::vector<JudgedRun> runs;
  runs.reserve(merged.size());
  for (Summary& summary : merged) {
    Timeline timeline;
    for (const auto& record :
         summary.merged_records.empty() ? std::vector{summary.record} : summary.merged_records)
      if (auto own = timelines.extract(record)) timeline.add_sibling(std::move(own.mapped()));
    runs.push_back({std::move(summary), std::move(timeline)});
  }
  return runs;
}

Result<std::vector<JudgedRun>> judge_newest(const Path& newest, const Flags& flags, Detail detail) {
  auto runs = judge_records(with_sibling_records(newest), flags, detail);
  // The step's tasks may have made earlier runs too.
  if (runs && runs->size() > 1) {
    std::erase_if(*runs, [&](const JudgedRun& run) {
      return run.summary.record != newest.native() &&
             std::ranges::count(run.summary.merged_records, newest.native()) == 0;
    });
  }
  return runs;
}

int exit_code_of(const Summary& summary) {
  // A run whose command never started has no verdict, and ends as it did then.
  return summary.verdict || !summary.complete ? summary.verdict_exit_code : summary.exit_code;
}

struct Told {
  std::string text;
  int exit_code;
  std::optional<validate::Validation> validation;
};

Result<Told> tell_of(const JudgedRun& run, const Options& options) {
  const Summary& summary = run.summary;
  if (!validate::is_validation(summary))
    return Told{options.json ? summary_json(summary) : render_summary(summary, output_style(), run.timeline),
                exit_code_of(summary)};
  const auto validation = validate::check_record(summary.record);
  if (!validation) return fail(validation.error());
  std::string text = render_validation(*validation, summary, output_style());
  for (const Error& error : errors_of(*validation, summary)) text += render_error(error, output_style());
  return Told{options.json ? validation_json(*validation, summary) : text,
              validate::exit_code_of(*validation, summary), *validation};
}

exports::Contents contents_of_all(std::span<const JudgedRun> runs, std::span<const Told> told) {
  std::vector<exports::Contents> each;
  each.reserve(runs.size());
  for (std::size_t at = 0; at < runs.size(); ++at) {
    const auto& validation = told[at].validation;
    each.push_back(validation ? validation_contents(*validation, runs[at]) : contents_of(runs[at]));
  }
  return each.size() == 1 ? each.front() : contents_of_several(runs, each);
}

int graver(int a, int b) {
  const auto rank = [](int code) {
    return code == exit_code::ok             ? 0
           : code == exit_code::inconclusive ? 1
           : code == exit_code::contaminated ? 2
                                             : 3;
  };
  return rank(b) > rank(a) ? b : a;
}

int report_runs(const Invocation& invocation, const Options& options, std::span<const JudgedRun> runs) {
  int code = exit_code::ok;
  std::vector<Told> told;
  std::vector<std::string> texts;
  told.reserve(runs.size());
  texts.reserve(runs.size());
  for (const JudgedRun& run : runs) {
    auto one = tell_of(run, options);
    if (!one) return refuse(invocation, one.error());
    code = graver(code, one->exit_code);
    texts.push_back(std::move(one->text));
    told.push_back(std::move(*one));
  }
  const int exported = export_files(options, contents_of_all(runs, told), code);
  return print(options.json && texts.size() > 1 ? reports_json(texts, code) : join(texts, "\n"))
             ? exported
             : exit_code::error;
}

}  // namespace

int report(const Invocation& invocation) {
  const auto options = resolve_options(invocation.flags);
  if (!options) return refuse(invocation, options.error());
  if (const auto usable = exports::check_outputs(*options); !usable)
    return refuse(invocation, usable.error());
  std::vector<Path> records{invocation.operands.begin(), invocation.operands.end()};
  if (records.empty()) {
    const auto newest = newest_record();
    if (!newest) return refuse(invocation, newest.error());
    records.push_back(*newest);
  }
  if (records.size() == 1 && is_experiment(records.front()))
    return report_experiment(invocation, records.front());

  const Detail detail = exports::detail_for(*options);
  const auto runs = invocation.operands.empty() ? judge_newest(records.front(), invocation.flags, detail)
                                                : judge_records(records, invocation.flags, detail);
  return runs ? report_runs(invocation, *options, *runs) : refuse(invocation, runs.error());
}

}  // namespace gputare::cli
