#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "commands/validate/arguments.hpp"
#include "commands/validate/checker.hpp"
#include "commands/validate/load_link.hpp"
#include "commands/validate/progress.hpp"
#include "session/target.hpp"
#include "session/workload/workload.hpp"

namespace gputare::validate {

/// Stands in for a run's command. It starts the load and orders its steps, each until the checker has seen
/// enough.
class ValidationDriver final : public Workload {
 public:
  /// `checker` must get every event of the record.
  ValidationDriver(TargetContext run, const ValidateOptions& wanted, const Checker& checker,
                   Progress& progress)
      : run_(std::move(run)),
        wanted_(wanted),
        checker_(checker),
        progress_(progress),
        load_(run_.supervisor, run_.options.driver_timeout) {}

  tl::expected<ProcessId, NotStarted> start(const std::vector<VariableChange>& environment) override;
  bool over() override;
  [[nodiscard]] Time deadline() const override;
  [[nodiscard]] Time end_time() const override { return end_time_; }
  [[nodiscard]] CommandEnded ending() const override { return ending_; }

 private:
  /// A step without a load, which we time ourselves.
  struct Pause {
    StepOrdered step;
    Time stretch_start;
    int stretches_left;
  };

  void record(Event::Body body) const;
  Result<ProcessId> begin(const std::vector<VariableChange>& environment);
  /// Returns false once there is nothing more to do.
  Result<bool> go_on();
  Result<> begin_trial();
  void end_trial();
  void order(StepOrdered step);
  void keep_pause();
  [[nodiscard]] std::vector<StepOrdered> steps_of(const Trial& trial) const;
  [[nodiscard]] Bytes most_to_hold(const std::vector<std::string>& gpus) const;

  TargetContext run_;
  const ValidateOptions& wanted_;
  const Checker& checker_;
  Progress& progress_;
  LoadLink load_;

  std::vector<Trial> trials_;
  std::size_t current_ = 0;
  bool in_trial_ = false;
  bool had_aftermath_ = false;
  bool is_profiling_ = false;
  std::deque<StepOrdered> steps_;
  int steps_ordered_ = 0;
  std::optional<Pause> pause_;

  Time end_time_;
  CommandEnded ending_;
};

}  // namespace gputare::validate
