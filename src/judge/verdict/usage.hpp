#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>

#include "judge/verdict/findings.hpp"
#include "judge/verdict/rule.hpp"

namespace gputare {

/// Decides whether CMD used one GPU.
class Usage {
 public:
  explicit Usage(const GpuContext& gpu) : gpu_(gpu) {}

  void add(const Tick& tick);
  void add(std::span<const RosterEntry> processes);

  [[nodiscard]] Use use() const;

 private:
  const GpuContext& gpu_;
  bool ours_listed_ = false;
  bool others_listed_ = false;
  bool untraced_listed_ = false;

  std::optional<Bytes> opening_memory_;
  bool opened_busy_ = false;
  bool stirred_ = false;
  /// The time spanned by the successive process lists at which memory stood above its opening level.
  std::optional<Span> raised_;
  bool raised_for_long_ = false;
};

/// The rule `unwatched-gpu`: finds the command's processes on those of a node's GPUs that nobody watched.
class UnwatchedGpus {
 public:
  explicit UnwatchedGpus(const NodeContext& node) : node_(node) {}

  void add(Moment at, const GpuInfo& gpu, const ProcessesListed& listed);
  void on_command_started();
  /// Takes the processes of a watched GPU. A process that is ours there is ours on every GPU.
  void note_watched(std::span<const RosterEntry> processes);

  /// With `used_no_watched_gpu`, a process counts even if it may as well be a neighbour's.
  void conclude(Findings& findings, bool used_no_watched_gpu);

 private:
  struct Sighting {
    GpuProcess process;
    Span when;
  };
  struct Unwatched {
    GpuInfo info;
    /// The last list before CMD's start.
    std::optional<ProcessesListed> opening_list;
    Roster roster;
    Moment listed_at{0};
    /// The first process that is surely the command's, and the first that may be.
    std::optional<Sighting> sure;
    std::optional<Sighting> possible;
  };
  enum class Tie { none, possible, sure };

  void update(Unwatched& gpu, Moment at, const ProcessesListed& listed);
  /// Books the time since the GPU's last list to the processes in that list.
  void account(Unwatched& gpu, Moment until);
  [[nodiscard]] Tie tie_of(const RosterEntry& entry) const;
  [[nodiscard]] std::string advice(const GpuProcess& process) const;

  const NodeContext& node_;
  std::map<std::string, Unwatched> gpus_;
  /// For each driver PID that is on an unwatched GPU, whether it has also been seen as ours on a watched one.
  std::map<int, bool> is_also_watched_;
};

}  // namespace gputare
