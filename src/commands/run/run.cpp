// Sibling tasks may be on different nodes, so they take no turns at a shared file. Each writes what the
// records say, and does so again if another task has started or ended meanwhile.

#include "commands/run/run.hpp"

#include <malloc.h>

#include <algorithm>
#include <map>

#include "base/os/user.hpp"
#include "commands/report/stored_runs.hpp"
#include "commands/slurm_job/commands.hpp"
#include "commands/subcommand.hpp"
#include "output/console.hpp"
#include "output/run/summary.hpp"
#include "record/codec/folders.hpp"
#include "record/codec/reader.hpp"
#include "record/codec/writer.hpp"
#include "session/node_target.hpp"
#include "session/run.hpp"
#include "session/workload/command.hpp"

namespace gputare {
namespace {

/// The records of the tasks that share a file, each with whether its task is still running.
using Sharers = std::map<Path, bool>;

Sharers sharers_of(const Path& record, const output::Output& output) {
  Sharers sharers;
  if (!output.file || is_stream(*output.file) || output::is_step_summary(output)) return sharers;
  const std::string path = output::resolved(*output.file);
  for (const Path& each : with_sibling_records(record)) {
    const auto paths = read_record_header(each).value_or(RunStarted{}).sibling_outputs;
    if (paths && std::ranges::count(*paths, path) > 0) sharers.emplace(each, is_being_written(each));
  }
  return sharers;
}

output::Written write_result(const output::OutputFiles& files, const output::JudgedRun& run) {
  auto contents = contents_of(run);
  // Samples hold no verdict that could go stale, so an earlier run's samples stay until there are new ones.
  const auto is_kept = [&](const std::optional<Path>& file) {
    return !run.summary.verdict && file && !is_stream(*file) && !read_file(*file, 1).value_or("").empty();
  };
  if (is_kept(files.csv)) contents.csv = nullptr;
  if (is_kept(files.trace)) contents.trace = nullptr;
  return output::write_outputs(files, contents);
}

output::JudgedRun merged_with(const output::JudgedRun& own, const Sharers& sharers, Detail detail) {
  std::vector<output::JudgedRun> runs;
  for (const auto& [record, is_running] : sharers) {
    // The merged verdict tells of a record that is missing.
    auto run = judge_with_timeline({record}, {}, ResultFiles::leave, detail.shared_by(sharers.size()));
    if (run) runs.push_back(std::move(*run));
  }
  for (output::JudgedRun& run : merge_sibling_runs(std::move(runs)))
    if (is_of_record(run, own.summary.record)) return std::move(run);
  return own;
}

class SharedOutputs {
 public:
  SharedOutputs(const output::OutputFiles& files, const output::JudgedRun& own) : files_(files), own_(own) {}

  output::Written write(const output::Output& output, const output::OutputFiles& just_this) {
    const bool passed = own_.summary.exit_code == exit_code::ok;
    output::Written written;
    for (Sharers sharers = sharers_of(own_.summary.record, output), last;;) {
      // Judging all records takes time, so a task with no bad news leaves it to a later one.
      if (passed && std::ranges::any_of(sharers, &Sharers::value_type::second)) return written;
      // Another task has written this file, and keeps its record where this one cannot see it.
      if (passed && sharers.size() == 1 && is_cleared_before_a_run(output) && output::has_a_result(output))
        return written;
      written = write_result(just_this, sharers.size() > 1 ? merged(sharers) : own_);
      last = std::exchange(sharers, sharers_of(own_.summary.record, output));
      if (sharers == last) return written;
    }
  }

 private:
  static bool is_cleared_before_a_run(const output::Output& output) {
    return output.flag != "--csv" && output.flag != "--trace";
  }

  const output::JudgedRun& merged(const Sharers& sharers) {
    if (sharers != merged_of_) merged_ = merged_with(own_, sharers, output::detail_for(files_));
    merged_of_ = sharers;
    return merged_;
  }

  const output::OutputFiles& files_;
  const output::JudgedRun& own_;
  Sharers merged_of_;
  output::JudgedRun merged_;
};

Result<CommandResult> run_benchmark(const Invocation& invocation) {
  const auto options = resolve_options(invocation.flags);
  if (!options) return fail(options.error());
  const auto files = output_files(invocation, *options);
  if (const auto ready = prepare_run_outputs(files); !ready) return fail(ready.error());
  const auto make_command = [&](Supervisor& supervisor, const RunStarted& /*header*/,
                                const Path& /*record*/) {
    return std::make_unique<Command>(supervisor, invocation.operands, options->time_limit);
  };
  AttemptsTimeline fold{output::detail_for(files)};
  const RunPlan plan{.command = invocation.operands,
                     .make_target = make_node_target,
                     .make_workload = make_command,
                     .on_event = [&](const Event& event) { fold.observe(event); },
                     .sets_title = true};
  RunResult result = options->slurm ? supervise_job(*options, plan) : supervise(*options, plan);
  Timeline timeline = std::move(fold).finish(result.summary);
  const output::JudgedRun run{std::move(result.summary), std::move(timeline)};

  // For a large job the judge has just freed hundreds of megabytes, which the summary's long texts would not
  // reuse.
  ::malloc_trim(0);
  CommandResult ending = result_of(run, options->json);
  ending.written = write_run_outputs(files, run);
  ending.signal = result.signal;
  return ending;
}

}  // namespace

output::Written write_run_outputs(const output::OutputFiles& files, const output::JudgedRun& run) {
  if (!run.summary.kinship) return write_result(files, run);
  output::Written all;
  SharedOutputs shared{files, run};
  for (const auto& [flag, member] : output::result_files) {
    if (!(files.*member)) continue;
    output::OutputFiles just_this;
    just_this.*member = files.*member;
    all.add(shared.write({flag, files.*member}, just_this));
  }
  return all;
}

Result<> prepare_run_outputs(const output::OutputFiles& files) {
  open_files_as_sudo_user();
  if (output::are_one_file(files.record, files.summary))
    return fail("--record and --summary name the same file", "give each its own");
  return output::check_output({"--record", files.record}, files).and_then([&] {
    return output::prepare_outputs(files, "run");
  });
}

CommandResult result_of(const output::JudgedRun& run, bool as_json) {
  return {.exit_code = run.summary.exit_code,
          .as_json = as_json,
          .text = render_summary(run.summary, message_style(), run.timeline),
          .json = as_json ? summary_json(run.summary) : "",
          .text_stream = Stream::standard_error,
          .json_stream = Stream::standard_error};
}

CommandResult failure_of_run(const Invocation& invocation, const Error& error) {
  const output::JudgedRun run{summary_of_failure(error)};
  CommandResult result = result_of(run, invocation.wants_json());
  result.json = summary_json(run.summary);
  export_error(result, invocation, "run", error);
  return result;
}

Subcommand run_command() {
  return {.name = "run",
          .purpose = "Wait for the GPUs, lock their clocks, run COMMAND, restore, and judge the run",
          .example = "gputare run --gpus 0 --lock-clocks 1410 -- ./bench_gemm --size 8192",
          .operands = "-- COMMAND...",
          .takes = Subcommand::Operands::command_line,
          .shared_flags = {flag_set::driver, flag_set::gate, flag_set::lock, flag_set::run, flag_set::verdict,
                           flag_set::exports, flag_set::slurm_job, "retries suite trace termination-log"},
          .execute = run_benchmark,
          .failure = failure_of_run};
}

}  // namespace gputare
