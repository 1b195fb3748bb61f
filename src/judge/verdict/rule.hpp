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

}  // namespace gputare
