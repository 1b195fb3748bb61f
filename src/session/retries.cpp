#include <fmt/format.h>

#include <cstddef>
#include <utility>

#include "base/os/files.hpp"
#include "output/console.hpp"
#include "output/files/own_files.hpp"
#include "output/run/summary.hpp"
#include "record/codec/writer.hpp"
#include "session/run.hpp"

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

RunResult supervise_with_retries(const Options& options, const RunPlan& plan) {
  Supervisor supervisor{options};
  const int retries = options.retries.value_or(no_retries);
  std::vector<std::string> earlier_records;
  while (true) {
    RunResult result = supervise_once(supervisor, options, plan);
    Summary& summary = result.summary;
    summary.earlier_records = earlier_records;

    const std::size_t attempt = earlier_records.size() + 1;
    if (summary.outcome != Outcome::judged || summary.verdict != Verdict::contaminated || result.signal ||
        result.was_told_to_end || std::cmp_greater(attempt, retries))
      return result;
    const auto kept = summary.kinship
                          ? fail("there is no retry in one task of many, since the others would not join it",
                                 "retry the whole step with gputare run --slurm --retries N -- srun ...")
                          : set_record_aside(options, summary.record, attempt);
    if (!kept) return (warn(kept.error()), result);
    earlier_records.push_back(summary.record = *kept);
    if (!options.json)
      print_message(render_summary(summary, message_style()) +
                    fmt::format("gputare: trying again: attempt {} of {}\n", attempt + 1, retries + 1));
    supervisor.set_ignored_signals({});
  }
}

}  // namespace

RunResult supervise(const Options& options, const RunPlan& plan) {
  RunResult result = supervise_with_retries(options, plan);
  if (options.record) warn_of_stale_attempts(*options.record, result.summary.earlier_records.size());
  return result;
}

}  // namespace gputare
