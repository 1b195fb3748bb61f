#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "record/model/load.hpp"

// What `gputare validate` adds to a record: what it set out to check, and each step as it was ordered.

namespace gputare {

/// What can be checked. The profiling counters have DCGM's numbers.
enum class Field {
  busy,
  memory,
  processes,
  power,
  clock,
  engine_active = 1001,
  sm_active,
  sm_occupancy,
  tensor_active,
  dram_active,
  fp64_active,
  fp32_active,
  fp16_active,
  pcie_tx,
  pcie_rx,
  nvlink_tx,
  nvlink_rx,
};

constexpr auto names(Field /*tag*/) {
  using enum Field;
  return std::to_array<Named<Field>>({{busy, "busy"},
                                      {memory, "memory"},
                                      {processes, "processes"},
                                      {power, "power"},
                                      {clock, "clock"},
                                      {engine_active, "engine-active"},
                                      {sm_active, "sm-active"},
                                      {sm_occupancy, "sm-occupancy"},
                                      {tensor_active, "tensor-active"},
                                      {dram_active, "dram-active"},
                                      {fp64_active, "fp64-active"},
                                      {fp32_active, "fp32-active"},
                                      {fp16_active, "fp16-active"},
                                      {pcie_tx, "pcie-tx"},
                                      {pcie_rx, "pcie-rx"},
                                      {nvlink_tx, "nvlink-tx"},
                                      {nvlink_rx, "nvlink-rx"}});
}

/// One field, and how it is to be tried.
struct Trial {
  Field field = Field::busy;
  /// The user asked for this very field, not for a group that holds it.
  bool named = false;
  std::vector<std::string> gpus;

  Seconds duration{30};
  /// The time from one reading to the next.
  Seconds stretch{1};
  /// The share of the duration in which readings are not judged.
  Ratio warm_up{0};
  /// The trial uses the full load throughout, in place of a ramp.
  bool at_maximum = false;
  /// The first reading that matches ends the trial.
  bool fast = false;
  /// How many GPUs are loaded at once. 0 is all.
  int batch = 0;

  bool loads = true;
  bool reads = true;
  bool judges = true;
  /// Each reading is printed as it comes.
  bool reports = true;
  bool prints_tags = false;

  Ratio tolerance = percent(10);
  /// This replaces `tolerance`. It is in the field's own unit, as are `least` and `most`.
  std::optional<double> absolute_tolerance;
  /// A fixed range, in place of what the load would give. Either both ends are set or neither is.
  std::optional<double> least;
  std::optional<double> most;
  /// How long a sensor may take to follow the load.
  Seconds max_lag{2.5};
  /// How many misses in a row, past that time, are forgiven.
  int retries = 1;
};

struct ValidationPlanned {
  static constexpr std::string_view tag = "validation";

  std::vector<Trial> trials;
};

enum class StepRole {
  rest,      // no load on any GPU
  main,      // the ramp, or the maximum
  alone,     // the maximum on one GPU
  aftermath  // no load and no judgement, to see what a sensor that failed does next
};

constexpr auto names(StepRole /*tag*/) {
  return std::to_array<Named<StepRole>>({{StepRole::rest, "rest"},
                                         {StepRole::main, "main"},
                                         {StepRole::alone, "alone"},
                                         {StepRole::aftermath, "aftermath"}});
}

/// One step of a validation. The `LoadApplied` events that follow, one for each GPU and stretch, carry its
/// number.
struct StepOrdered {
  static constexpr std::string_view tag = "step";

  int step = 0;
  /// The trial's place in the plan.
  int trial = 0;
  StepRole role = StepRole::main;
  std::vector<std::string> gpus;
  LoadKind kind = LoadKind::idle;
  Ratio level{0};
  Seconds stretch{1};
  /// The step lasts this many stretches, and goes on while a reading has yet to match.
  int stretches = 1;
  /// This many stretches at the start are not judged.
  int unjudged = 0;
};

struct TrialEnded {
  static constexpr std::string_view tag = "trial-ended";

  int trial = 0;
};

/// The remaining steps could not be taken.
struct ValidationStopped {
  static constexpr std::string_view tag = "validation-stopped";

  Error error;
};

}  // namespace gputare
