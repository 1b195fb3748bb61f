#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cstddef>
#include <memory>
#include <span>
#include <utility>

#include "base/os/files.hpp"
#include "base/text.hpp"
#include "judge/verdict/part.hpp"
#include "output/console.hpp"
#include "output/files/outputs.hpp"
#include "output/files/own_files.hpp"
#include "output/run/summary.hpp"
#include "record/codec/writer.hpp"
#include "session/run.hpp"
#include "session/suite/attempts.hpp"

namespace gputare {
namespace {

/// Returns bench.attempt1.jsonl for bench.jsonl.
Path attempt_record(const Path& record, std::size_t attempt) {
  return with_tag(record, fmt::format("attempt{}", attempt));
}

/// Warns of attempts' records beside this one that are numbered past the `kept` records of this run, and so
/// belong to an earlier run. They are the user's evidence, so they are not removed.
void warn_of_stale_attempts(const Path& record, std::size_t kept) {
  std::size_t last = kept;
  while (file_exists(attempt_record(record, last + 1))) ++last;
  if (last == kept) return;
  const Path first = attempt_record(record, kept + 1);
  warn({last == kept + 1 ? fmt::format("{} is of an earlier run", first.native())
                         : fmt::format("{} to {} are of an earlier run", first.native(),
                                       attempt_record(record, last).filename().native()),
        "move it away if you need it: a later retry replaces a record of that name"});
}

constexpr int no_retries = 0;

// --record names the last attempt's record, so an earlier record moves from bench.jsonl to
// bench.attempt1.jsonl.
Result<Path> set_record_aside(const Options& options, const Path& record, std::size_t attempt) {
  if (!options.record || is_stream(record)) return record;
  Path aside = attempt_record(record, attempt);
  const bool is_free = output::may_replace({"--record", aside});
  if (is_free && ::rename(record.c_str(), aside.c_str()) == 0) return aside;
  return fail(fmt::format("there is no retry, since this record cannot be kept as {}: {}", aside.native(),
                          is_free ? last_error().value().text() : "another file is there"));
}

/// Whether the attempt ended with a verdict and no signal, and --retries allows another.
bool may_retry(const RunResult& result, std::size_t attempt, const Options& options) {
  return result.summary.outcome == Outcome::judged && !result.signal && !result.was_told_to_end &&
         std::cmp_less_equal(attempt, options.retries.value_or(no_retries));
}

/// Makes way for the next attempt. Returns false, with a warning, if there can be none.
bool prepare_retry(Supervisor& supervisor, const Options& options, Summary& summary, std::size_t attempt) {
  const auto kept = summary.kinship
                        ? fail("there is no retry in one task of many, since the others would not join it",
                               "retry the whole step with gputare run --slurm --retries N -- srun ...")
                        : set_record_aside(options, summary.record, attempt);
  if (!kept) return (warn(kept.error()), false);
  summary.record = *kept;
  supervisor.set_ignored_signals({});
  return true;
}

std::string next_attempt_text(std::size_t attempt, const Options& options) {
  return fmt::format("attempt {} of {}", attempt + 1, options.retries.value_or(no_retries) + 1);
}

RunResult retry_whole_run(const Options& options, const RunPlan& plan) {
  Supervisor supervisor{options};
  std::vector<std::string> earlier_records;
  while (true) {
    RunResult result = supervise_once(supervisor, options, plan);
    Summary& summary = result.summary;
    summary.earlier_records = earlier_records;
    const std::size_t attempt = earlier_records.size() + 1;
    if (summary.verdict != Verdict::contaminated || !may_retry(result, attempt, options) ||
        !prepare_retry(supervisor, options, summary, attempt))
      return result;
    earlier_records.push_back(summary.record);
    if (!options.json)
      print_message(render_summary(summary, message_style()) +
                    fmt::format("gputare: trying again: {}\n", next_attempt_text(attempt, options)));
  }
}

/// Refuses what a run of only some cases would get wrong.
Result<> check_suite_options(const Options& options, const Suite& suite) {
  if (options.slurm)
    return fail("--suite follows a suite on this node, and --slurm is for a command that runs on others",
                "start gputare on the suite's node, as in srun gputare run --suite ...");
  if (!suite.merges()) return {};
  if (is_a_part(options.policy.part))
    return fail("--suite with --retries judges each case, so it takes no --phase or --window",
                "choose the cases with the suite's own flags");
  for (const MetricSpec& spec : options.metrics.specs) {
    const auto is_its_file = [&](const Path& file) { return output::are_one_file(spec.file, file); };
    if (std::ranges::none_of(suite.result_files(), is_its_file))
      return fail(fmt::format("the metric {} would come from a retry of only some cases",
                              spec.name.empty() ? spec.file.value_or("").native() : spec.name),
                  "with --suite and --retries, --metric can read only the suite's own JSON file");
  }
  return {};
}

/// While it lives, what is written to standard output goes to standard error.
class OutputHeldBack {
 public:
  OutputHeldBack() { ::dup2(STDERR_FILENO, STDOUT_FILENO); }
  ~OutputHeldBack() { ::dup2(output_.get(), STDOUT_FILENO); }
  OutputHeldBack(const OutputHeldBack&) = delete;
  OutputHeldBack& operator=(const OutputHeldBack&) = delete;

 private:
  UniqueFd output_{::fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)};
};

std::string spoiled_cases_text(std::span<const Phase* const> spoiled, std::size_t cases) {
  constexpr std::size_t most_named = 8;
  std::string text = fmt::format("gputare: {} of {} {} not clean\n", spoiled.size(), counted(cases, "case"),
                                 spoiled.size() == 1 ? "was" : "were");
  for (const Phase* const phase : spoiled.first(std::min(spoiled.size(), most_named))) {
    const Finding& gravest = phase->findings.front();
    text += fmt::format("  {}: {}: {}\n", printable(phase->name), name_of(gravest.rule),
                        printable(gravest.message));
  }
  if (spoiled.size() > most_named) text += fmt::format("  and {} more\n", spoiled.size() - most_named);
  return text;
}

RunResult retry_spoiled_cases(Options options, RunPlan plan) {
  Supervisor supervisor{options};
  std::vector<Attempt> attempts;
  std::vector<std::string> gpus;
  plan.on_event = [&, pass_on = std::move(plan.on_event)](const Event& event) {
    attempts.back().observe(event);
    if (const auto* const selected = std::get_if<Selected>(&event.body)) gpus = selected->gpus;
    if (pass_on) pass_on(event);
  };
  while (true) {
    Attempt& attempt = attempts.emplace_back();
    RunResult result = supervise_once(supervisor, options, plan);
    const bool may_go_on = may_retry(result, attempts.size(), options);
    attempt.summary = std::move(result.summary);
    if (attempts.size() > 1 && attempt.summary.outcome == Outcome::not_ready && !options.json)
      print_message(render_summary(attempt.summary, message_style()));
    result.summary = merge_attempts(attempts, options.policy);

    const auto spoiled = spoiled_cases(result.summary);
    if (spoiled.empty() || !may_go_on ||
        !prepare_retry(supervisor, options, attempt.summary, attempts.size()))
      return result;
    if (!options.json)
      print_message(spoiled_cases_text(spoiled, result.summary.phases.size()) +
                    fmt::format("gputare: running {} again: {}\n", spoiled.size() == 1 ? "it" : "them",
                                next_attempt_text(attempts.size(), options)));
    plan.only_cases.clear();
    for (const Phase* const phase : spoiled) plan.only_cases.push_back(phase->name);
    plan.earlier_attempts.push_back({attempt.summary.run_id, Path{attempt.summary.record}.filename()});
    // All of a suite's figures are to come from the same GPUs.
    if (options.any) options.gpus = join(gpus, ",");
  }
}

RunResult supervise_suite(const Options& options, RunPlan plan) {
  const auto suite =
      make_suite(*options.metrics.suite, plan.command, options.retries.value_or(no_retries) > 0);
  const auto usable = suite.and_then([&](const auto& made) { return check_suite_options(options, *made); });
  if (!usable) return {summary_of_failure(usable.error())};
  plan.suite = suite->get();

  // One JSON document for each attempt would be no JSON, so the merged one is printed at the end.
  auto held_back = plan.suite->prints_its_result() ? std::make_unique<OutputHeldBack>() : nullptr;
  RunResult result = retry_spoiled_cases(options, plan);
  held_back.reset();
  for (const Error& warning : plan.suite->deliver()) warn(warning);
  return result;
}

}  // namespace

RunResult supervise(const Options& options, const RunPlan& plan) {
  RunResult result = options.metrics.suite ? supervise_suite(options, plan) : retry_whole_run(options, plan);
  if (options.record) warn_of_stale_attempts(*options.record, result.summary.earlier_records.size());
  return result;
}

}  // namespace gputare
