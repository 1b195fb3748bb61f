#pragma once

#include <functional>
#include <memory>

#include "node/load/device.hpp"

namespace gputare::load {

/// What one batch did, after its checks have passed.
struct Batch {
  Seconds took{0};
  /// The work done, in FLOP or bytes.
  double work = 0;
  /// The SM cycles during `took`, or 0 where they are not counted.
  double cycles = 0;
  /// How many SMs it ran on.
  int sms = 0;
};

/// One kind of load, ready to run in short batches.
class Load {
 public:
  /// This many batches can be under way, each in a slot of its own.
  static constexpr std::size_t slots = ComputeDevice::markers / 2;

  enum class Unit { none, flop, bytes };

  struct Traits {
    std::string method;
    Unit unit = Unit::none;
    /// The occupancy is 0 for a copy, which runs no kernel.
    double occupancy = 0;
    Bytes held{0};
    /// The share of the time that the load is to run.
    double duty = 0;
    std::optional<std::string> remark;
  };

  virtual ~Load() = default;

  /// Queues work that should take about this long.
  virtual void start(std::size_t slot, Seconds length) = 0;
  virtual Result<Batch> collect(std::size_t slot) = 0;
  /// Checks the result after the last batch, for a load that cannot check each one.
  virtual Result<> check_at_end() { return {}; }

  Traits traits;
};

using Prepared = Result<std::unique_ptr<Load>>;

/// Allocates what the order needs, and tries it out.
Prepared prepare(ComputeDevice& device, const ApplyLoad& order);

/// The kinds that `prepare` refuses on this GPU.
std::vector<UnsupportedLoad> unsupported_loads(const LoadOpened& facts, bool had_peers);

// `prepare` calls one of these for each family of loads.
Prepared prepare_timed_kernel(ComputeDevice& device, const std::string& kernel, Grid grid, Load::Unit unit);
Prepared prepare_dram(ComputeDevice& device);
Prepared prepare_transfer(ComputeDevice& device, MemoryKind from, MemoryKind to);
Prepared prepare_held_memory(ComputeDevice& device, std::size_t bytes);

/// The errors for a wrong result, and for a load that did less than it was told.
Error wrong_result(std::string_view method);
Error missing_work(std::string_view method, std::string_view detail);

/// Runs one batch by itself.
inline Result<Batch> try_out(Load& load, Seconds length) {
  load.start(0, length);
  return load.collect(0);
}

using StretchSink = std::function<void(LoadApplied)>;

/// Applies one order, until its duration is over or `must_end` says so, which is asked every few
/// milliseconds. `report` gets at least one event. The last event comes when the step's memory is free again,
/// and has any error.
void run_step(ComputeDevice& device, const ApplyLoad& order, const std::function<bool()>& must_end,
              const StretchSink& report);

}  // namespace gputare::load
