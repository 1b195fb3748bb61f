#include "session/run.hpp"

#include <fmt/format.h>
#include <sys/prctl.h>

#include <algorithm>
#include <iterator>

#include "base/os/files.hpp"
#include "judge/verdict/record_judge.hpp"
#include "node/process/procfs.hpp"
#include "output/console.hpp"
#include "output/files/own_files.hpp"
#include "record/codec/writer.hpp"
#include "session/git_tree.hpp"
#include "session/header.hpp"
#include "session/queue/siblings.hpp"
#include "session/workload/interim_verdict.hpp"
#include "session/workload/marks.hpp"
#include "session/workload/metric_watch.hpp"
#include "session/workload/verdict_desk.hpp"
#include "session/workload/window_title.hpp"

namespace gputare {
namespace {

/// All of a record's dates follow from the header's, so that date is read together with the first event's
/// time.
RunStarted dated_now(RunStarted header) {
  header.unix_time = unix_now();
  return header;
}

class Run {
 public:
  Run(Supervisor& supervisor, const Options& options, const RunPlan& plan, RunStarted header,
      RecordWriter writer)
      : supervisor_(supervisor),
        options_(options),
        plan_(plan),
        header_(dated_now(std::move(header))),
        writer_(std::move(writer)),
        target_(plan.make_target(
            {.supervisor = supervisor,
             .options = options,
             .header = header_,
             .record = [this](const Event& event) { record(event); },
             .warn_later = [this](Error warning) { warnings_.push_back(std::move(warning)); }})) {}

  RunResult execute() {
    record({start_, {}, header_});
    const auto gate = target_->open().and_then([&] { return target_->wait(start_); });
    if (gate) record(*gate);
    const auto prepared =
        gate.and_then([&](const GateEnded& ended) { return ended.ready ? target_->prepare() : Result<>{}; });
    if (!prepared) {
      end_.error = prepared.error();
      signal_ = supervisor_.interruption();
      if (signal_) end_.exit_code = exit_code::after_signal(*signal_);
    } else if (gate->ready) {
      measure();
    }
    target_->release();
    for (auto& event : metrics_.read()) record(std::move(event));
    if (!options_.slurm) std::ranges::move(job_warnings(), std::back_inserter(warnings_));
    if (asks_git())
      end_.dirty = differs_from_commit(header_.directory, *header_.git_commit, options_.lookup_timeout);
    record(end_);
    return finish();
  }

 private:
  void record(const Event& event) {
    writer_.append(event);
    judge_.observe(event, !writer_.failure());
    if (plan_.on_event) plan_.on_event(event);
  }
  void record(Event::Body body) { record({BootClock::now(), {}, std::move(body)}); }

  /// Git must not work between the runs of an experiment, nor once for each task of a large job.
  [[nodiscard]] bool asks_git() const {
    return has_measured_ && !told_to_end_ && header_.git_commit && !options_.commit && !plan_.hides_output &&
           header_.sibling_rank.value_or(0) == 0;
  }

  /// Takes one turn of the supervisor's loop. A mark ends the wait too, so that the mark is timed at once.
  void follow(MarksFile& marks, VerdictDesk& desk, Time deadline) {
    auto wanted = marks.interests();
    std::ranges::copy(desk.interests(), std::back_inserter(wanted));
    if (suite_) wanted.push_back(suite_->interest());
    supervisor_.poll(std::min({deadline, marks.deadline(), desk.deadline()}), std::move(wanted));
    desk.listen();
    const bool has_marked = record_marks(marks);
    if (desk.serve(judge_.so_far(), has_marked) || has_marked)
      target_->look({.is_awaited = desk.has_callers()});
    target_->on_tick();
  }

  bool record_marks(MarksFile& marks) {
    const auto marked = marks.take();
    // A suite's own marks would cut its cases short.
    if (suite_) return false;
    for (const Event& mark : marked) record(mark);
    return !marked.empty();
  }

  void mark_cases(Time start, Time end) {
    const auto marked = suite_ ? suite_->take_marks(start, end) : std::vector<Event>{};
    for (const Event& mark : marked) record(mark);
    if (!marked.empty()) target_->look({});
  }

  void measure() {
    const ProcessId owner = options_.parent ? identify(*options_.parent) : header_.supervisor;
    MarksFile marks{header_.run_id, owner};
    ProcessId command;
    VerdictDesk desk{supervisor_, owner, [&] { return target_->check_gate(command); }};
    auto environment = target_->environment();
    environment.insert(environment.end(),
                       {{"GPUTARE_RUN_ID", header_.run_id}, {"GPUTARE_MARKS", marks.path()}});
    const auto workload = plan_.make_workload(supervisor_, header_, writer_.final_path());
    if (const auto attached = metrics_.attach(*workload, environment); !attached) {
      end_.error = attached.error();
      return;
    }
    const Time start = BootClock::now();
    const auto id = workload->start(environment);
    if (!id) {
      end_ = {id.error().error, id.error().exit_code};
      return;
    }
    command = *id;
    record({start, {}, CommandStarted{command}});
    has_measured_ = true;
    for (InterimVerdict interim{supervisor_, *target_}; !workload->over();) {
      mark_cases(start, Time::max());
      follow(marks, desk, workload->deadline());
      const Seconds elapsed = BootClock::now() - start;
      interim.update(judge_.so_far(), title_.is_due(elapsed));
      title_.show(elapsed, interim.latest());
    }
    // The last lines may have come between the loop's last read and the workload's end.
    record_marks(marks);
    mark_cases(start, workload->end_time());

    const auto ending = workload->ending();
    metrics_.note_end(marks.metrics());
    told_to_end_ = workload->was_told_to_end();
    Time end = workload->end_time();
    for (; ending.exit_code == 0 && !told_to_end_ && !supervisor_.interruption() &&
           target_->is_needed_by_others();
         end = BootClock::now()) {
      follow(marks, desk, after(BootClock::now(), 20ms));
      mark_cases(start, Time::max());
    }
    record({end, {}, ending});
    signal_ = ending.signal;
    if (workload->was_stopped())
      warnings_.push_back({"the command was stopped for a while, and its times include that"});
    std::ranges::move(marks.warnings(), std::back_inserter(warnings_));
    target_->take_last_snapshot(*id);
  }

  RunResult finish() {
    RunResult result{
        .summary = judge_.finish(), .was_told_to_end = told_to_end_, .output_tail = metrics_.output_tail()};
    const bool has_result = result.summary.verdict && result.summary.command_exit_code == 0;
    std::ranges::move(writer_.finish(has_result), std::back_inserter(warnings_));
    result.summary.record = writer_.path();
    target_->conclude(result.summary);
    target_.reset();
    std::ranges::move(
        metrics_.conclude(supervisor_, !told_to_end_ && result.summary.outcome != Outcome::time_limit),
        std::back_inserter(warnings_));
    for (const auto& warning : warnings_) warn(warning);
    if (const auto& failure = writer_.failure()) {
      warn({fmt::format("the record {} is cut short: {}", writer_.path().native(), failure->text()),
            "this verdict is of the whole run, but gputare report will see only the start"});
    }
    if (signal_ && result.summary.exit_code == exit_code::after_signal(*signal_)) result.signal = signal_;
    // Ctrl-C during the restore still stops a shell's loop.
    supervisor_.handle_signals();
    if (!result.signal && !result.summary.restore_error) result.signal = supervisor_.interruption();
    return result;
  }

  Supervisor& supervisor_;
  const Options& options_;
  const RunPlan& plan_;
  const Time start_ = BootClock::now();
  const RunStarted header_;
  RecordWriter writer_;
  RecordJudge judge_{writer_.path()};
  const std::unique_ptr<SuiteWatch> suite_ =
      plan_.suite != nullptr ? std::make_unique<SuiteWatch>(*plan_.suite, plan_.only_cases, header_.run_id)
                             : nullptr;
  MetricWatch metrics_{options_, plan_.hides_output, suite_.get()};
  std::vector<Error> warnings_;
  WindowTitle title_{plan_.sets_title};
  std::unique_ptr<Target> target_;
  RunEnded end_;
  std::optional<int> signal_;
  bool has_measured_ = false;
  bool told_to_end_ = false;
};

}  // namespace

RunResult supervise_once(Supervisor& supervisor, const Options& options, const RunPlan& plan) {
  if (const auto sound = check_metric_options(options); !sound) return {summary_of_failure(sound.error())};
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);  // CMD's orphans then stay this process's descendants.
  auto header = make_header(plan.command, options.policy);
  header.job_id = plan.job_id;
  if (options.commit) header.git_commit = options.commit;
  if (!options.labels.empty()) header.labels = options.labels;
  if (plan.suite != nullptr) header.suite = name_of(*options.metrics.suite);
  if (!plan.earlier_attempts.empty()) header.earlier_attempts = plan.earlier_attempts;
  if (!plan.job_id) note_siblings(header, options);
  auto writer = options.record ? RecordWriter::create(output::place_of({"--record", options.record}), header)
                               : RecordWriter::create_by_default(header.run_id);
  if (!writer) return {summary_of_failure(writer.error())};
  return Run{supervisor, options, plan, std::move(header), std::move(*writer)}.execute();
}

Summary summary_of_failure(const Error& error) {
  return {.error = error, .provenance = {.start = unix_now()}};
}

}  // namespace gputare
