#include "commands/experiment/series.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <span>
#include <utility>

#include "base/os/terminal.hpp"
#include "base/quantity_text.hpp"
#include "base/text.hpp"
#include "base/version.hpp"
#include "judge/verdict/conclusion.hpp"
#include "output/console.hpp"
#include "session/header.hpp"
#include "session/run.hpp"
#include "session/workload/command.hpp"

namespace gputare {
namespace {

/// Keeps an earlier result in the folder until the new one is whole. Gives nothing if the experiment can be
/// written there from the start.
Result<std::optional<Destination>> spare_earlier_result(const std::optional<Path>& folder) {
  if (!folder) return std::nullopt;
  auto destination = Destination::reserve(*folder);
  if (!destination) return fail(destination.error());
  if (destination->holds_a_result()) return std::optional{std::move(*destination)};
  destination->remove_earlier_records();
  return std::nullopt;
}

Halt interrupted_by(int signal) {
  return {
      Outcome::error, exit_code::after_signal(signal), {"interrupted by " + describe_signal(signal)}, signal};
}

constexpr Seconds pause_between_log_lines = 15s;

}  // namespace

Result<std::unique_ptr<Series>> Series::begin(const Options& options, ExperimentPlan plan) {
  std::vector<std::unique_ptr<Suite>> suites;
  for (std::size_t at = 0; options.metrics.suite && at < plan.commands.size(); ++at) {
    auto suite = make_suite(*options.metrics.suite, plan.commands[at], false);
    if (!suite) return fail(suite.error());
    suites.push_back(std::move(*suite));
  }
  plan.gputare_version = version;
  plan.id = new_run_id();
  plan.unix_time = unix_now();
  auto destination = spare_earlier_result(options.record);
  if (!destination) return fail(destination.error());
  auto index = IndexWriter::create(*destination ? std::nullopt : options.record, without_secrets(plan));
  if (!index) return fail(index.error());
  return std::make_unique<Series>(options, std::move(plan), std::move(*index), std::move(*destination),
                                  std::move(suites));
}

Series::Series(Options options, ExperimentPlan plan, IndexWriter index,
               std::optional<Destination> destination, std::vector<std::unique_ptr<Suite>> suites)
    : options_(std::move(options)),
      commands_(plan.commands),
      suites_(std::move(suites)),
      index_(std::move(index)),
      destination_(std::move(destination)),
      experiment_{.folder = index_.folder(), .plan = without_secrets(std::move(plan))} {
  RunStarted whole{.run_id = experiment_.plan.id, .command = {"gputare", experiment_.plan.kind}};
  for (const auto& words : experiment_.plan.commands) whole.command.push_back(command_text(words));
  node_session_.reservation.emplace(options_, ticket_for(whole, options_));
}

// Whoever is next in the queue must find the settings restored.
Series::~Series() { unlock(); }

void Series::unlock() {
  if (const auto released = node_session_.lock ? node_session_.lock->release() : Result<>{};
      !released && !restore_error_)
    restore_error_ = released.error();
  node_session_.lock.reset();
}

void Series::note_writing(const Result<>& written) {
  if (!written && !index_error_) index_error_ = written.error();
}

OrHalt<> Series::can_go_on() const {
  if (const auto signal = supervisor_.interruption()) return tl::make_unexpected(interrupted_by(*signal));
  if (const auto& error = restore_error_ ? restore_error_ : index_error_)
    return tl::make_unexpected(Halt{.error = *error});
  return {};
}

OrHalt<> Series::turn_to(const GpuSettings& settings) {
  supervisor_.set_ignored_signals({});
  if (settings != options_.settings || (node_session_.lock && node_session_.lock->was_refused())) {
    unlock();
    node_session_.refusal.reset();
    options_.settings = settings;
  }
  supervisor_.handle_signals();
  return can_go_on();
}

OrHalt<std::vector<AppliedLock>> Series::try_settings(const GpuSettings& settings) {
  if (const auto turned = turn_to(settings); !turned) return tl::make_unexpected(turned.error());
  std::vector<AppliedLock> made;
  const auto take = [&](const Event& event) {
    if (const auto* const locked = std::get_if<Locked>(&event.body)) made = locked->locks;
  };
  const auto header = make_header({}, options_.policy);
  NodeTarget target{{supervisor_, options_, header, take, warn}, &node_session_};
  const auto gate = target.open().and_then([&] { return target.wait(BootClock::now()); });
  const auto prepared =
      gate.and_then([&](const GateEnded& ended) { return ended.ready ? target.prepare() : Result<>{}; });
  target.release();
  if (const auto fit = can_go_on(); !fit) return tl::make_unexpected(fit.error());
  if (!prepared) return tl::make_unexpected(Halt{.error = prepared.error()});
  if (gate->ready) return made;
  return tl::make_unexpected(
      *halt_at({.outcome = Outcome::not_ready,
                .exit_code = exit_code::not_ready,
                .gate = *gate,
                .known_gpus = {{node_session_.node, supervisor_.node().hello().gpus}}}));
}

OrHalt<> Series::run(RunPlace place, const GpuSettings& settings, const CaseChoice& cases) {
  place.only_some_cases = !cases.only.empty();
  if (auto turned = turn_to(settings); !turned) return turned;
  if (experiment_.runs.size() == most_runs_of_an_experiment)
    return tl::make_unexpected(
        Halt{.error = {fmt::format("an experiment has {} runs at most", most_runs_of_an_experiment),
                       "give fewer --runs"}});
  const auto name = record_name(experiment_.runs.size() + 1, place);
  options_.record = experiment_.folder / name;
  const auto& command = commands_.at(static_cast<std::size_t>(place.command));
  const RunPlan plan{
      .command = command,
      .make_target =
          [&](const TargetContext& run) { return std::make_unique<NodeTarget>(run, &node_session_); },
      .make_workload =
          [&](Supervisor& supervisor, const RunStarted& /*header*/, const Path& /*record*/) {
            return std::make_unique<Command>(supervisor, command, options_.time_limit);
          },
      .hides_output = true,
      .only_cases = cases.only,
      .suite = suites_.empty() ? nullptr : suites_.at(static_cast<std::size_t>(place.command)).get()};
  auto result = supervise_once(supervisor_, options_, plan);
  last_output_ = std::move(result.output_tail);

  auto halt =
      cases.may_fail && has_failed_by_its_cases(result.summary) ? std::nullopt : halt_at(result.summary);
  if (halt) halt->signal = result.signal;
  if (halt && !result.was_told_to_end) halt->output = last_output_;
  // The command has answered the signal by succeeding, so its metrics are of a run that was cut short.
  if (!halt && result.was_told_to_end) halt = Halt{.error = {"interrupted by a signal"}};
  // No part of this run was judged, and the next run would fare no better.
  if (const auto why = why_part_is_unknown(result.summary); why && !halt)
    halt = Halt{.error = *why, .output = last_output_};
  if (!result.summary.record.empty()) {
    note_writing(index_.add_run(
        experiment_.runs.emplace_back(ExperimentRun{place, name, false, std::move(result.summary)})));
    if (halt) drop_last(1);
  }
  return halt ? tl::make_unexpected(std::move(*halt)) : can_go_on();
}

void Series::drop_last(std::size_t count) {
  std::vector<std::string> records;
  for (auto& run : std::span{experiment_.runs}.last(count))
    if (!std::exchange(run.dropped, true)) records.push_back(run.record);
  if (!records.empty()) note_writing(index_.add_dropped(records));
}

void Series::replace_earlier_experiment() {
  const bool is_whole = !experiment_.end->halt && !index_error_;
  const auto moved = is_whole ? destination_->receive(experiment_) : fail("this one did not come to its end");
  if (moved) return;
  warn({fmt::format("{} still holds the earlier experiment, since {}", destination_->folder().native(),
                    moved.error().what),
        "this one's records are in " + experiment_.folder.native()});
}

Experiment Series::finish(std::optional<Halt> halt) {
  unlock();
  // The next run in the queue may want the counters, so they go before the lease.
  if (options_.profiling) supervisor_.dismiss_agent();
  node_session_.reservation.reset();
  supervisor_.handle_signals();
  if (const auto fit = can_go_on(); !halt && !fit && !restore_error_) halt = fit.error();
  experiment_.end = {std::move(halt), restore_error_};
  const auto written = index_.add_end(*experiment_.end);
  if (!written && !index_error_) warn(written.error());
  note_writing(written);
  if (destination_) replace_earlier_experiment();
  return std::move(experiment_);
}

SeriesProgress::~SeriesProgress() { erase(); }

void SeriesProgress::erase() {
  if (std::exchange(is_drawn_, false)) print_message("\r\x1b[K");
}

void SeriesProgress::show(std::string_view stage, int runs_left) {
  run_start_ = BootClock::now();
  std::string line = fmt::format("gputare: {}", stage);
  if (runs_ > 0)
    line += fmt::format(", about {} left",
                        to_text(std::chrono::ceil<std::chrono::seconds>(spent_ / runs_ * runs_left)));
  if (!can_print_message()) return;
  if (const auto width = redrawable_width(STDERR_FILENO)) {
    // The cursor goes back, so that the gate's progress or a warning takes the line over.
    print_message(fmt::format("\r\x1b[K{}\r", line.substr(0, *width - 1)));
    is_drawn_ = true;
  } else if (runs_ > 0 && (!logged_at_ || run_start_ - *logged_at_ >= pause_between_log_lines)) {
    print_message(line + '\n');
    logged_at_ = run_start_;
  }
}

void SeriesProgress::note_run(const Summary& run) {
  // The first wait is for other users, and is not expected again. Later waits, to drain or to cool, are.
  spent_ += BootClock::now() - run_start_ - (runs_ == 0 && run.gate ? run.gate->waited : 0s);
  ++runs_;
}

void SeriesProgress::interject(std::string_view text) {
  erase();
  print_message(fmt::format("gputare: {}\n", printable(text)));
}

}  // namespace gputare
