#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace gputare {

/// Where a process stands in Slurm. All but `task` comes from what its owner cannot change.
struct SlurmStep {
  /// The job's number, as its hooks get it. Its SLUID where only that is known, and empty if neither is.
  std::string job;
  /// From Slurm 26.05 on, a job's cgroup goes by this.
  std::optional<std::string> sluid;
  /// A number, "batch", "extern" or "interactive".
  std::optional<std::string> step;
  /// Of a heterogeneous step: the N of "0+N".
  std::optional<int> component;
  /// The rank of the task that it is part of.
  std::optional<int> task;
  /// When the step began on this node, or else the oldest ancestor that is known to be in it.
  std::uint64_t start_ticks = 0;

  [[nodiscard]] bool is_in_job(const std::string& id) const {
    return !id.empty() && (job == id || sluid == id);
  }
  [[nodiscard]] bool shares_job_with(const SlurmStep& other) const {
    return is_in_job(other.sluid.value_or("")) || is_in_job(other.job);
  }
  [[nodiscard]] bool shares_step_with(const SlurmStep& other) const {
    return shares_job_with(other) && step && step == other.step;
  }

  bool operator==(const SlurmStep&) const = default;
};

/// What a job is called. It is for people to read, and decides nothing.
struct JobDetails {
  /// Only where `SlurmStep::job` is not a number.
  std::optional<std::string> number;
  std::optional<std::string> name;
  std::optional<std::string> user;
  std::optional<std::string> account;
  std::optional<std::string> partition;
  std::optional<std::string> qos;
  std::optional<int> node_count;
  std::optional<std::string> array_job;
  std::optional<std::string> array_task;
  /// Of a heterogeneous job: its leader, and this component's place.
  std::optional<std::string> het_job;
  std::optional<int> het_offset;

  bool operator==(const JobDetails&) const = default;
};

}  // namespace gputare
