#pragma once

#include <memory>
#include <span>
#include <vector>

#include "judge/verdict/context.hpp"
#include "judge/verdict/findings.hpp"

namespace gputare {

/// Whether CMD used a GPU.
enum class Use {
  unused,
  unsure,    // the process lists do not say
  glimpsed,  // something too brief to be listed used it
  used,
};

/// One rule, watching one GPU or one node. It keeps a bounded state, and speaks once, at the end.
/// What it is told comes in order of time, and stops with the last look after CMD's end.
class Rule {
 public:
  virtual ~Rule() = default;

  // To a GPU's checks.
  virtual void on_tick(const Tick& /*tick*/) {}
  /// At CMD's start, at each read of the process list while it runs, and at the first one after it.
  virtual void on_occupants(Moment /*at*/, Period /*place*/, std::span<const RosterEntry> /*occupants*/) {}
  virtual void on_settings(Moment /*at*/, Period /*place*/, std::span<const Setting> /*settings*/) {}
  virtual void on_fault(Moment /*at*/, const Fault& /*fault*/) {}

  // To a node's checks.
  virtual void on_lingered(const Lingered& /*lingered*/) {}
  virtual void on_unlocked(const Unlocked& /*notice*/) {}
  /// At the end, of each selected GPU.
  virtual void on_uses(std::span<const Use> /*uses*/) {}

  // To both.
  virtual void on_host(Moment /*at*/, Period /*place*/, const HostSampled& /*host*/) {}
  virtual void on_trouble(Moment /*at*/, Period /*place*/, const Trouble& /*trouble*/) {}
  virtual void conclude(Findings& findings) = 0;
};

using Checks = std::vector<std::unique_ptr<Rule>>;

/// The checks keep the reference.
Checks checks_for(const GpuContext& gpu);
/// These need all of CMD's time to judge a part of it, and keep to the window by themselves.
Checks unfiltered_checks_for(const GpuContext& gpu);
Checks checks_for(const NodeContext& node);

class GpuWatch;

// The makers of the rules, which are defined in rules/.
namespace rules {

std::unique_ptr<Rule> foreign_process(const GpuContext& gpu);
/// `clock-off-lock`, `lock-unverified`, `slow-clock` and `clock-moved`.
std::unique_ptr<Rule> clock_rules(const GpuContext& gpu);
/// The part of `slow-clock` for the memory clock.
std::unique_ptr<Rule> slow_memory_clock(const GpuContext& gpu);
std::unique_ptr<Rule> throttled(const GpuContext& gpu);
std::unique_ptr<Rule> device_error(const GpuContext& gpu);
/// `setting-changed` and `unusual-setting`.
std::unique_ptr<Rule> settings(const GpuContext& gpu);
/// Also `presumed-ours`.
std::unique_ptr<Rule> unknown_process(const GpuContext& gpu);
/// The part of `unknown-process` that goes by memory.
std::unique_ptr<Rule> unaccounted_memory(const GpuContext& gpu);
std::unique_ptr<Rule> host_starved(const GpuContext& gpu);
std::unique_ptr<Rule> telemetry_gap(const GpuContext& gpu);
std::unique_ptr<Rule> power_capped(const GpuContext& gpu);
std::unique_ptr<Rule> unsupported(const GpuContext& gpu);
/// Also `foreign-process`, for a desktop's process that is a load.
std::unique_ptr<Rule> display_active(const GpuContext& gpu);

std::unique_ptr<Rule> telemetry_gap(const NodeContext& node);
std::unique_ptr<Rule> gpu_unused(const NodeContext& node);
std::unique_ptr<Rule> host_busy(const NodeContext& node);
std::unique_ptr<Rule> unlocked(const NodeContext& node);
std::unique_ptr<Rule> lingering_memory(const NodeContext& node);

/// For a run that was made from a log, once its GPUs have concluded: adds `not-logged`, and `Summary::log`.
void judge_as_a_log(Summary& summary, const RunContext& run, std::span<const GpuWatch* const> gpus,
                    Seconds interval);

}  // namespace rules

}  // namespace gputare
