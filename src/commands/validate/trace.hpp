#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "judge/ownership/ownership.hpp"
#include "record/model/event.hpp"

namespace gputare::validate {

/// One sample's value of the field under trial. For the process list that is the memory that it gives our
/// worker: 0 if it is not listed, and 1 if it is listed without a size.
struct Observation {
  Time at;
  Reading<double> value;
  Reading<Joules> energy;
};

/// What all GPUs' traces share.
struct Scene {
  Policy policy;
  RunIdentity run;
  bool lists_are_complete = false;
  /// Each worker's PID, and its GPU.
  std::map<int, std::string> workers;
  Field field = Field::busy;
};

/// What the record has said of one GPU: its samples in this trial, and who else has been on it.
class GpuTrace {
 public:
  GpuTrace(GpuInfo gpu, const Scene& scene) : info(std::move(gpu)), scene_(scene) {}

  void add(Time at, const Sample& sample);
  void add(const ProcessesListed& listed);
  void forget_observations();

  /// The observations after `from` and up to `to`.
  [[nodiscard]] std::span<const Observation> between(Time from, Time to) const;
  /// The lowest value of this trial.
  [[nodiscard]] double lowest() const { return lowest_.value_or(0); }
  /// Describes a foreign process that was on the GPU at some time between `from` and `to`.
  [[nodiscard]] std::optional<std::string> foreign_process_between(Time from, Time to) const;
  [[nodiscard]] bool has_desktop() const { return gputare::has_desktop(info.display_active, processes_); }
  /// The GPU whose worker is on this one's list in place of its own.
  [[nodiscard]] std::optional<std::string> listed_in_its_place() const;

  GpuInfo info;
  std::optional<LoadOpened> worker;
  std::optional<ProfilingOpened> counters;
  Reading<Megahertz> memory_clock;

 private:
  struct Visit {
    std::string who;
    Time first;
    std::optional<Time> last;
  };

  [[nodiscard]] Reading<double> value_in(const Sample& sample) const;
  [[nodiscard]] const std::string* gpu_of_worker(const GpuProcess& process) const;
  [[nodiscard]] bool may_be_ours(const GpuProcess& process) const;
  [[nodiscard]] const GpuProcess* own_worker() const;
  [[nodiscard]] std::optional<std::string> foreign_process(const Sample& sample) const;
  void note_visit(Time at, std::optional<std::string> who);

  const Scene& scene_;
  std::vector<Observation> observations_;
  std::optional<double> lowest_;
  std::vector<GpuProcess> processes_;
  /// The processes and the unlisted memory from before the load started.
  std::vector<int> earlier_pids_;
  Reading<Bytes> earlier_unlisted_;
  std::vector<Visit> visits_;
};

}  // namespace gputare::validate
