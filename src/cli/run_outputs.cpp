#include "cli/run_outputs.hpp"

#include <algorithm>
#include <map>

#include "output/run_summary.hpp"
#include "record/codec/folders.hpp"
#include "record/codec/reader.hpp"
#include "record/codec/writer.hpp"

// Sibling tasks may be on different nodes, so they take no turns at a shared file. Each writes what the
// records say, and does so again if another task has started or ended meanwhile.

namespace gputare::cli {
namespace {

/// By record, whether that task is still running.
using Sharers = std::map<Path, bool>;

Sharers sharers_of(const Path& record, const exports::Output& output) {
  Sharers sharers;
  if (!output.file || is_stream(*output.file) || exports::is_step_summary(output)) return sharers;
  const std::string path = exports::resolved(*output.file);
  for (const Path& each : with_sibling_records(record)) {
    const auto paths = read_record_header(each).value_or(RunStarted{}).sibling_outputs;
    if (paths && std::ranges::count(*paths, path) > 0) sharers.emplace(each, is_being_written(each));
  }
  return sharers;
}

void write_result(const Options& options, const exports::JudgedRun& run, exports::Written& written) {
  if (options.summary) write_summary(options.summary, summary_json(run.summary), written);
  auto contents = contents_of(run);
  // Samples say no "clean" that could go stale, so an earlier run's stay until there are new ones.
  const auto is_kept = [&](const std::optional<Path>& file) {
    return !run.summary.verdict && file && !is_stream(*file) && !read_file(*file, 1).value_or("").empty();
  };
  if (is_kept(options.exports.csv)) contents.csv = nullptr;
  if (is_kept(options.exports.trace)) contents.trace = nullptr;
  exports::write_exports(options, contents, written);
}

exports::JudgedRun merged_with(const exports::JudgedRun& own, const Sharers& sharers, Detail detail) {
  std::vector<exports::JudgedRun> runs;
  for (const auto& [record, is_running] : sharers) {
    // The merged verdict tells of a record that is missing.
    auto run = judge_with_timeline({record}, {}, ResultFiles::leave, detail.shared_by(sharers.size()));
    if (run) runs.push_back(std::move(*run));
  }
  for (exports::JudgedRun& run : merge_sibling_runs(std::move(runs)))
    if (is_of_record(run, own.summary.record)) return std::move(run);
  return own;
}

class SharedOutputs {
 public:
  SharedOutputs(const Options& options, const exports::JudgedRun& own) : options_(options), own_(own) {}

  void write(const exports::Output& output, exports::Written& written) {
    Options just_this = options_;
    for (const auto& [flag, file] : exports::files_of(just_this))
      if (flag != output.flag) file->reset();
    const bool passed = own_.summary.exit_code == exit_code::ok;
    const exports::Written before = written;
    for (Sharers sharers = sharers_of(own_.summary.record, output), last;;) {
      // Judging all records takes time, so a task with no bad news leaves it to a later one.
      if (passed && std::ranges::any_of(sharers, &Sharers::value_type::second)) return;
      // The task that wrote it keeps its record where we do not see it.
      if (passed && sharers.size() == 1 && is_cleared_before_a_run(output) && exports::has_a_result(output))
        return;
      written = before;
      write_result(just_this, sharers.size() > 1 ? merged(sharers) : own_, written);
      last = std::exchange(sharers, sharers_of(own_.summary.record, output));
      if (sharers == last) return;
    }
  }

 private:
  static bool is_cleared_before_a_run(const exports::Output& output) {
    return output.flag != "--csv" && output.flag != "--trace";
  }

  const exports::JudgedRun& merged(const Sharers& sharers) {
    if (sharers != merged_of_) merged_ = merged_with(own_, sharers, exports::detail_for(options_));
    merged_of_ = sharers;
    return merged_;
  }

  const Options& options_;
  const exports::JudgedRun& own_;
  Sharers merged_of_;
  exports::JudgedRun merged_;
};

}  // namespace

exports::Written write_run_outputs(const Options& options, const exports::JudgedRun& run) {
  exports::Written written;
  if (!run.summary.kinship) return (write_result(options, run, written), written);
  SharedOutputs shared{options, run};
  for (const exports::Output& output : exports::results_of(options))
    if (output.file) shared.write(output, written);
  return written;
}

}  // namespace gputare::cli
