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

/// One rule, which watches one GPU or one node. It keeps a bounded state, and gives its findings once, at the
/// end. The calls come in order of time, and stop with the snapshot after CMD's end.
class Rule {
 public:
  virtual ~Rule() = default;

  // These are called for the rules of a GPU. `GpuRule` makes the next two calls out of the first.
  virtual void on_ticks(std::span<const Tick> /*ticks*/, std::span<const RosterEntry> /*processes*/) {}
  virtual void on_tick(const Tick& /*tick*/) {}
  /// This is called at CMD's start, at each read of the process list while CMD runs, and at the first read
  /// after that. `step` leads from the previous list to this one.
  virtual void on_processes(Span /*step*/, Period /*period*/, std::span<const RosterEntry> /*processes*/) {}
  virtual void on_settings(Moment /*at*/, Period /*period*/, std::span<const Setting> /*settings*/) {}
  virtual void on_fault(Moment /*at*/, const Fault& /*fault*/) {}

  // These are called for the rules of a node.
  virtual void on_lingered(const Lingered& /*lingered*/) {}
  virtual void on_unlocked(const Unlocked& /*notice*/) {}
  /// This is called at the end, and tells for each selected GPU whether CMD used it.
  virtual void on_uses(std::span<const Use> /*uses*/) {}

  // These are called for both kinds of rule.
  virtual void on_host(Moment /*at*/, Period /*period*/, const HostSampled& /*host*/) {}
  virtual void on_trouble(Moment /*at*/, Period /*period*/, const Trouble& /*trouble*/) {}
  virtual void conclude(Findings& findings) = 0;
};

/// The base of a GPU's rule, which names itself as `Self`. It gives the rule a loop of its own over a
/// window's ticks, with `on_tick` inlined. A processor runs many short loops much faster than one that holds
/// all rules.
template <class Self>
class GpuRule : public Rule {
 public:
  [[gnu::flatten]] void on_ticks(std::span<const Tick> ticks, std::span<const RosterEntry> processes) final {
    for (const Tick& tick : ticks) {
      if (tick.previous_list) pass_list(tick, processes);
      self().on_tick(tick);
    }
  }

 private:
  friend Self;
  GpuRule() = default;

  Self& self() { return static_cast<Self&>(*this); }

  [[gnu::noinline]] void pass_list(const Tick& tick, std::span<const RosterEntry> processes) {
    self().on_processes({*tick.previous_list, tick.at}, tick.period, processes);
  }
};

using Rules = std::vector<std::unique_ptr<Rule>>;

/// The rules keep a reference to the context.
Rules rules_for(const GpuContext& gpu);
/// Where only a part of the run is judged, these rules still get all samples, since they need the neighbours
/// of that part. Each counts only what lies inside the part.
Rules unfiltered_rules_for(const GpuContext& gpu);
Rules rules_for(const NodeContext& node);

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
/// `unknown-process` and `presumed-ours`.
std::unique_ptr<Rule> unknown_process(const GpuContext& gpu);
/// The part of `unknown-process` that goes by memory.
std::unique_ptr<Rule> unaccounted_memory(const GpuContext& gpu);
std::unique_ptr<Rule> host_starved(const GpuContext& gpu);
std::unique_ptr<Rule> telemetry_gap(const GpuContext& gpu);
std::unique_ptr<Rule> power_capped(const GpuContext& gpu);
std::unique_ptr<Rule> unsupported(const GpuContext& gpu);
/// `display-active`, and `foreign-process` for a desktop's process that loads the GPU.
std::unique_ptr<Rule> display_active(const GpuContext& gpu);

std::unique_ptr<Rule> telemetry_gap(const NodeContext& node);
std::unique_ptr<Rule> gpu_unused(const NodeContext& node);
std::unique_ptr<Rule> host_busy(const NodeContext& node);
std::unique_ptr<Rule> unlocked(const NodeContext& node);
std::unique_ptr<Rule> lingering_memory(const NodeContext& node);

/// Adds `not-logged` and `Summary::log` for a run that was made from a log. Call it once the GPUs have
/// concluded.
void judge_as_a_log(Summary& summary, const RunContext& run, std::span<const GpuWatch* const> gpus,
                    Seconds interval);

}  // namespace rules

}  // namespace gputare
