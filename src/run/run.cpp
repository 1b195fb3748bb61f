#include "run/run.hpp"

#include <fmt/format.h>
#include <sys/prctl.h>

#include <algorithm>
#include <set>

#include "base/overloaded.hpp"
#include "base/text.hpp"
#include "model/back_off.hpp"
#include "ownership/ownership.hpp"
#include "record/writer.hpp"
#include "run/choice.hpp"
#include "run/clock_lock.hpp"
#include "run/command.hpp"
#include "run/console.hpp"
#include "run/header.hpp"
#include "run/marks.hpp"
#include "run/waiting.hpp"
#include "verdict/judge.hpp"

namespace gputare {
namespace {

constexpr Seconds hang_worth_recording = 2s;
constexpr Seconds time_for_last_look = 3s;

class Run {
 public:
  Run(const Options& options, RunStarted header, RecordWriter writer)
      : options_(options), header_(std::move(header)), writer_(std::move(writer)) {}

  RunResult execute() && {
    ::prctl(PR_SET_CHILD_SUBREAPER, 1);  // so that CMD's orphans stay our descendants
    record({start_, {}, header_});
    lead_.on_event = [this](const Event& event, const GpuState* /*sampled*/) { take(event); };

    if (const auto prepared = prepare(); !prepared) {
      end_.error = prepared.error();
      signal_ = lead_.interruption();
      if (signal_) end_.exit_code = exit_code::after_signal(*signal_);
    } else if (gate_passed_) {
      run_command();
    }
    watching_ = false;
    if (lock_) record({BootClock::now(), node_, Released{error_of(lock_->release())}});
    record(end_);
    return finish();
  }

 private:
  void record(const Event& event) {
    writer_.append(event);
    judge_.observe(event);
  }
  void record(Event::Body body) { record({BootClock::now(), {}, std::move(body)}); }
  void record_trouble(const Error& error) {
    record({BootClock::now(), node_, Trouble{.message = error.what}});
  }

  // The gate's own samples stay out of the record: a long wait would outweigh the run.
  void take(const Event& event) {
    const bool wanted =
        std::visit(Overloaded{[&](const Hello& /*hello*/) { return (node_ = event.node, true); },
                              [&](const Locked& locked) { return (lock_->note(locked), true); },
                              [&](const Released& released) { return (lock_->note(released), false); },
                              [&](const Trouble& /*trouble*/) { return watching_; },
                              [&](const auto& body) {
                                if constexpr (requires { body.gpu; })
                                  return watching_ && std::ranges::count(gpus_, body.gpu) > 0;
                                return watching_;
                              }},
                   event.body);
    if (wanted) record(event);
  }

  Result<> prepare() {
    if (auto opened = lead_.open(gate_patience(options_)); !opened) return opened;
    auto chosen = choose_gpus(lead_.node(), options_);
    if (!chosen) return fail(chosen.error());
    selection_ = std::move(*chosen);
    gpus_ = lead_.node().uuids(selection_.indexes);
    record({BootClock::now(), node_, Selected{gpus_, options_.gpus.has_value()}});

    const auto gate = options_.no_wait ? GateEnded{.skipped = true, .ready = true}
                                       : wait_at_gate(lead_, selection_.indexes, options_, start_);
    if (!gate) return fail(gate.error());
    record(*gate);
    gate_passed_ = gate->ready;
    if (!gate_passed_) return {};

    if (const auto recovered = recover_leftovers(lead_, options_, gpus_); !recovered) warn(recovered.error());
    for (auto& lock : others_locks(options_, gpus_)) record({BootClock::now(), node_, std::move(lock)});
    if (auto locked = lock_clocks(); !locked) return locked;
    watching_ = true;
    return look(options_.driver_timeout, Lead::Interruptible::yes)
        .and_then([&] { return check_usable(lead_.node(), selection_.indexes); })
        .and_then([&] { return lead_.can_go_on(); });
  }

  Result<> lock_clocks() {
    if (!options_.settings.any()) return {};
    return lock_.emplace(lead_, options_, header_.run_id).lock(gpus_, *options_.settings.clock);
  }

  Result<> look(Seconds limit, Lead::Interruptible interruptible) {
    return lead_.ask(Watch{.gpus = gpus_, .interval = options_.interval, .list_interval = list_interval},
                     limit, interruptible);
  }

  void run_command() {
    MarksFile marks{header_.run_id};
    auto environment = selection_.environment;
    environment.insert(environment.end(), {{"GPUTARE_RUN_ID", header_.run_id},
                                           {"GPUTARE_MARKS", marks.path()},
                                           {"GPUTARE_GPUS", join(gpus_, ",")}});
    Command command{lead_};
    const Time start = BootClock::now();
    const auto id = command.start(header_.command, environment, options_.time_limit);
    if (!id) {
      end_ = {id.error().error, id.error().exit_code};
      return;
    }
    record({start, {}, CommandStarted{*id}});
    while (!command.over()) {
      lead_.pump(command.deadline());
      for (auto& mark : marks.take()) record(std::move(mark));
      record_new_trouble();
    }
    const auto ending = command.ending();
    record({command.end_time(), {}, ending});
    signal_ = ending.signal;
    if (command.was_stopped())
      warnings_.push_back({"the command was stopped for a while, and its times include that"});
    if (marks.overflow()) warnings_.push_back(*marks.overflow());

    if (lead_.agent_loss()) return;
    const auto looked = look(std::min(time_for_last_look, options_.driver_timeout), Lead::Interruptible::no);
    looked ? name_leftovers(*id) : record_trouble(looked.error());
  }

  void record_new_trouble() {
    if (lead_.agent_loss()) {
      if (!std::exchange(loss_recorded_, true)) record_trouble(*lead_.agent_loss());
      return;
    }
    for (const auto& gpu : gpus_) {
      const auto hung = lead_.hung_call({gpu}, hang_worth_recording);
      if (!hung) hung_gpus_.erase(gpu);
      if (hung && hung_gpus_.insert(gpu).second) record({BootClock::now(), node_, Trouble{gpu, hung->what}});
    }
  }

  void name_leftovers(ProcessId command) {
    const RunIdentity identity{header_.run_id, header_.lead, command};
    Policy without_own = options_.policy;
    without_own.own.clear();  // A server that was up before the run is meant to stay.
    for (const int index : selection_.indexes) {
      const auto& gpu = lead_.node().at(index);
      if (!gpu.processes) continue;
      for (const auto& process : *gpu.processes)
        if (process.lookup == Lookup::found &&
            owner_of(process, without_own, &identity, false) == Owner::ours)
          warnings_.push_back({fmt::format("the command has ended, but its {} is still on {}",
                                           describe(process), label(gpu.info))});
    }
  }

  RunResult finish() {
    for (const auto& warning : warnings_) warn(warning);
    if (const auto& failure = writer_.failure()) {
      warn({fmt::format("the record {} is cut short: {}", writer_.path().native(), failure->text()),
            "this verdict is of the whole run, but gputare report will see only the start"});
    }
    if (!file_exists(writer_.path()))
      warn({fmt::format("the record {} was removed during the run", writer_.path().native()),
            "keep it out of the command's way with --record"});
    RunResult result{judge_.finish()};
    result.summary.record = writer_.path();
    if (signal_ && result.summary.exit_code == exit_code::after_signal(*signal_)) result.signal = signal_;
    // Ctrl-C during the restore still stops a shell's loop.
    lead_.handle_signals();
    if (!result.signal && !result.summary.restore_error) result.signal = lead_.interruption();
    return result;
  }

  const Options& options_;
  const Time start_ = BootClock::now();
  const RunStarted header_;
  RecordWriter writer_;
  Judge judge_;
  Lead lead_{options_};
  std::optional<ClockLock> lock_;

  std::string node_;
  Selection selection_;
  std::vector<std::string> gpus_;
  bool gate_passed_ = false;
  bool watching_ = false;
  bool loss_recorded_ = false;
  std::set<std::string> hung_gpus_;
  /// Kept until after the restore, which a full standard error must not hold up.
  std::vector<Error> warnings_;
  RunEnded end_;
  std::optional<int> signal_;
};

}  // namespace

RunResult supervise(const Options& options, const std::vector<std::string>& command) {
  auto header = make_header(command, options.policy);
  auto writer =
      options.record ? RecordWriter::create(*options.record) : RecordWriter::create_by_default(header.run_id);
  if (!writer) return {summary_of_failure(writer.error())};
  return Run{options, std::move(header), std::move(*writer)}.execute();
}

Summary summary_of_failure(const Error& error) { return {.error = error}; }

}  // namespace gputare
