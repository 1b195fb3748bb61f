#pragma once

#include <vector>

#include "base/os/pci_bus.hpp"
#include "commands/health/examination.hpp"
#include "commands/health/findings.hpp"

// The checks themselves, which are pure functions of the readings.

namespace gputare::health {

/// All that is known of the node.
struct NodeFacts {
  Examination examination;
  SystemResult<std::vector<PciDevice>> bus;
  std::vector<SeenLock> locks;
  std::vector<Hold> holds;
  /// Why the state folder cannot be listed.
  std::optional<SystemError> unread_journal;
  /// Whether all GPUs can be seen, since no container or job hides any.
  bool sees_whole_node = false;
};

/// Runs all wanted checks. The worst findings come first.
std::vector<Finding> judge_node(const NodeFacts& facts, const CheckOptions& options);

/// One GPU that has answered.
struct GpuFacts {
  const Hello& hello;
  const ExaminedGpu& gpu;
  const CheckOptions& options;
};

void check_recovery(const GpuFacts& facts, Notes& notes);
void check_uncorrected_errors(const GpuFacts& facts, Notes& notes);
void check_corrected_errors(const GpuFacts& facts, Notes& notes);
void check_remap_failed(const GpuFacts& facts, Notes& notes);
void check_remap_pending(const GpuFacts& facts, Notes& notes);
void check_retired_pages(const GpuFacts& facts, Notes& notes);
void check_temperature(const GpuFacts& facts, Notes& notes);
void check_pcie(const GpuFacts& facts, Notes& notes);
void check_vbios(const GpuFacts& facts, const std::vector<ExaminedGpu>& all, Notes& notes);

void check_clocks(const GpuFacts& facts, Notes& notes);
void check_locks(const GpuFacts& facts, const std::vector<SeenLock>& locks, Notes& notes);
void check_holds(const GpuFacts& facts, const std::vector<Hold>& holds, Notes& notes);
void check_processes(const GpuFacts& facts, Notes& notes);
void check_memory(const GpuFacts& facts, Notes& notes);

/// Whether a process or memory is in the way, which may go if gputare waits.
bool is_occupied(const GpuFacts& facts);

/// Whether --expect-empty is given. Naming the check of processes in --checks implies it.
bool expects_empty(const CheckOptions& options);

/// Whether this is a data centre GPU. Desktop and laptop GPUs have no error counts.
inline bool is_for_servers(const GpuHealth& health) {
  return !health.uncorrected_errors.is(Missing::not_supported);
}

/// The value of --critical-temperature, or else the GPU's own slowdown temperature.
Reading<Celsius> critical_temperature(const GpuHealth& health, const CheckOptions& options);

}  // namespace gputare::health
