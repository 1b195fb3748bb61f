#include <algorithm>

#include "base/text.hpp"
#include "cli/commands.hpp"
#include "cli/conclusion.hpp"
#include "record/folders.hpp"
#include "record/reader.hpp"
#include "report/node_json.hpp"
#include "report/run_summary.hpp"
#include "run/console.hpp"
#include "validate/exports.hpp"
#include "validate/text.hpp"
#include "validate/validate.hpp"
#include "verdict/judge.hpp"
#include "verdict/siblings.hpp"

namespace gputare::cli {
namespace {

// The record's policy holds, wherever it is read, but for what the user gives now.
Result<Summary> judge_record(const Path& record, const Flags& flags) {
  Result<> amended;
  Judge judge{[&](Policy& policy) {
    Options options{.policy = policy};
    amended = apply_user_layers(flags, options);
    policy = options.policy;
  }};
  const auto read = read_record(record, [&](const Event& event) { judge.observe(event); });
  if (!read || !amended) return fail(read ? amended.error() : read.error());
  Summary summary = judge.finish();
  summary.record = record;
  return summary;
}

template <class Paths>
Result<std::vector<Summary>> judge_records(const Paths& records, const Flags& flags) {
  std::vector<Summary> summaries;
  for (const auto& record : records) {
    auto summary = judge_record(record, flags);
    if (!summary) return fail(summary.error());
    summaries.push_back(std::move(*summary));
  }
  return merge_siblings(std::move(summaries));
}

Result<std::vector<Summary>> judge_newest(const Flags& flags) {
  const auto newest = newest_record();
  if (!newest) return fail(newest.error());
  auto summaries = judge_records(with_sibling_records(*newest), flags);
  // The step's tasks may have made earlier runs too.
  if (summaries && summaries->size() > 1) {
    std::erase_if(*summaries, [&](const Summary& summary) {
      return summary.record != newest->native() &&
             std::ranges::count(summary.merged_records, newest->native()) == 0;
    });
  }
  return summaries;
}

int exit_code_of(const Summary& summary) {
  // A run whose command never started has no verdict, and ends as it did then.
  return summary.verdict || !summary.complete ? summary.verdict_exit_code : summary.exit_code;
}

struct Told {
  std::string text;
  int exit_code;
};

Result<Told> tell_of(const Summary& summary, const Options& options) {
  if (!validate::is_validation(summary))
    return Told{options.json ? summary_json(summary) : render_summary(summary, output_style()),
                exit_code_of(summary)};
  const auto validation = validate::check_record(summary.record);
  if (!validation) return fail(validation.error());
  std::string text = render_validation(*validation, summary, output_style());
  for (const Error& error : errors_of(*validation, summary)) text += render_error(error, output_style());
  return write_junit(options.junit, *validation, summary).map([&] {
    return Told{options.json ? validation_json(*validation, summary) : text,
                validate::exit_code_of(*validation, summary)};
  });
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

}  // namespace

int report(const Invocation& invocation) {
  const auto options = resolve_options(invocation.flags);
  if (!options) return refuse(invocation, options.error());
  const auto summaries = invocation.operands.empty() ? judge_newest(invocation.flags)
                                                     : judge_records(invocation.operands, invocation.flags);
  if (!summaries) return refuse(invocation, summaries.error());

  if (invocation.flag("junit") && (summaries->size() != 1 || !validate::is_validation(summaries->front())))
    return refuse(invocation,
                  {"--junit is for one record of gputare validate", "for a run's verdict, use --json"});

  int code = exit_code::ok;
  std::vector<std::string> texts;
  for (const Summary& summary : *summaries) {
    const auto told = tell_of(summary, *options);
    if (!told) return refuse(invocation, told.error());
    texts.push_back(told->text);
    code = graver(code, told->exit_code);
  }
  return print(options->json && texts.size() > 1 ? reports_json(texts, code) : join(texts, "\n"))
             ? code
             : exit_code::error;
}

}  // namespace gputare::cli
