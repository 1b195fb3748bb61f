#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "base/os/pci_bus.hpp"
#include "base/reading.hpp"
#include "base/result.hpp"
#include "commands/health/deadline.hpp"
#include "commands/health/options.hpp"
#include "commands/health/snapshot.hpp"

namespace gputare::health {

/// The states, from the mildest. As in Nagios's own plugins, a known fault outranks what is not known.
enum class HealthState { skipped, ok, unknown, warning, critical };

constexpr auto names(HealthState /*tag*/) {
  return std::to_array<Named<HealthState>>({{HealthState::skipped, "skipped"},
                                            {HealthState::ok, "ok"},
                                            {HealthState::unknown, "unknown"},
                                            {HealthState::warning, "warning"},
                                            {HealthState::critical, "critical"}});
}

/// What one check has found. A check that passes and has nothing to add leaves no finding.
struct HealthFinding {
  HealthState state = HealthState::ok;
  /// This is empty where a driver or a GPU could not be read at all, which no flag skips.
  std::optional<HealthCheck> check;
  std::optional<int> gpu;
  /// The text does not name the GPU.
  Error text;
};

/// Where one check, of a GPU or of the node, notes what it finds.
class Notes {
 public:
  Notes(std::vector<HealthFinding>& findings, HealthCheck check, std::optional<int> gpu)
      : findings_(findings), check_(check), gpu_(gpu) {}

  void add(HealthState state, std::string message, std::string next_step = {});

  /// Whether the reading has a value. If not, that is noted: as skipped where this GPU never offers it, and
  /// else as a problem.
  template <class T>
  bool has(const Reading<T>& reading, std::string_view what) {
    if (!reading) add_missing(reading.error(), what);
    return reading.has_value();
  }

 private:
  void add_missing(Missing why, std::string_view what);

  std::vector<HealthFinding>& findings_;
  HealthCheck check_;
  std::optional<int> gpu_;
};

/// The worst state of these findings, and at least `ok`.
HealthState worst_of(const std::vector<HealthFinding>& findings);

// The checks themselves, which are pure functions of the readings.

/// All that is known of the node.
struct NodeFacts {
  NodeSnapshot snapshot;
  SystemResult<std::vector<PciDevice>> bus;
  std::vector<SeenLock> locks;
  std::vector<Hold> holds;
  /// Why the state folder cannot be listed.
  std::optional<SystemError> unread_journal;
  /// Whether all GPUs can be seen, since no container or job hides any.
  bool sees_whole_node = false;
};

/// Runs all wanted checks. The worst findings come first.
std::vector<HealthFinding> judge_node(const NodeFacts& facts, const CheckOptions& options);

/// One GPU that has answered.
struct GpuFacts {
  const Hello& hello;
  const GpuSnapshot& gpu;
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
void check_vbios(const GpuFacts& facts, const std::vector<GpuSnapshot>& all, Notes& notes);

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

/// The exit code that Nagios gives to this state, from 0 to 3.
int exit_code_of(HealthState state);

/// The first line, without its state or its performance data.
std::string headline(const NodeSnapshot& snapshot, const std::vector<HealthFinding>& findings);

std::string nagios_text(const NodeSnapshot& snapshot, const std::vector<HealthFinding>& findings,
                        const CheckOptions& options);

std::string check_json(const NodeSnapshot& snapshot, const std::vector<HealthFinding>& findings);

/// `gputare check`. It returns by --timeout, counted from `start`.
HealthReport check_node(const CheckOptions& options, Time start);

/// Reports UNKNOWN, for an error that comes before any GPU is read.
HealthReport refuse_check(const Error& error, bool as_json);

}  // namespace gputare::health
