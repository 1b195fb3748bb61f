#pragma once

#include <optional>
#include <vector>

#include "commands/validate/results.hpp"
#include "commands/validate/trace.hpp"

namespace gputare::validate {

/// What a sensor should have shown for a while.
struct Truth {
  Time start;
  Time end;
  double level;
};

/// Tests one field on one GPU, stretch by stretch.
class FieldTest {
 public:
  FieldTest(const Trial& trial, int place, const GpuTrace& gpu);

  void begin_step(Time ordered, const StepOrdered& step);
  /// Judges one stretch. Gives nothing for the scrap of a stretch that is left when a step is ended.
  std::optional<Measurement> take(const LoadApplied& load);

  /// Whether more load would show nothing, since the GPU lacks the reading or the load.
  [[nodiscard]] bool has_dropped_out() const { return why_not_.has_value(); }
  [[nodiscard]] bool is_done_with_step() const;
  [[nodiscard]] bool has_failed() const { return failure_.has_value() || too_late_.has_value(); }

  /// Call it once. A failure's reason is left to `diagnose`.
  FieldCheck conclude();

  [[nodiscard]] const GpuTrace& gpu() const { return gpu_; }
  /// What the sensor should have shown under load, in order of time.
  [[nodiscard]] const std::vector<Truth>& truths() const { return truths_; }
  /// The first reading that was found wrong.
  [[nodiscard]] const std::optional<Measurement>& failure() const { return failure_; }

 private:
  /// How the current step has gone.
  struct StepState {
    StepOrdered step;
    Time ordered;
    std::optional<Time> start;
    int stretches = 0;
    int misses = 0;
    bool matched = false;
    /// Why the step's last reading calls for another.
    std::optional<Mark> pending;
  };

  [[nodiscard]] bool is_decided() const { return has_failed() || spoiled_by_ || has_dropped_out(); }
  Mark mark(const Measurement& point, const LoadApplied& load);
  Mark mark_miss(const Measurement& point, const LoadApplied& load);
  void note_unsupported(Missing why);
  void measure_lag(const Measurement& point, Time end);
  void end_step();
  [[nodiscard]] Error why_unproven() const;

  const Trial& trial_;
  const GpuTrace& gpu_;
  FieldCheck check_;
  std::optional<StepState> now_;
  std::vector<Truth> truths_;
  std::optional<Time> began_;

  bool proven_ = false;
  std::optional<Error> why_not_;
  std::optional<Measurement> failure_;
  Time failed_at_;
  std::optional<Seconds> too_late_;
  std::optional<std::string> last_foreign_process_;
  std::optional<Error> spoiled_by_;
};

}  // namespace gputare::validate
