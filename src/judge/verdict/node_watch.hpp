#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "judge/verdict/gpu_watch.hpp"
#include "judge/verdict/usage.hpp"

namespace gputare {

/// Takes one node's events, and judges the GPUs that CMD used there.
class NodeWatch {
 public:
  NodeWatch(const RunContext& run, std::string name);
  NodeWatch(const NodeWatch&) = delete;
  NodeWatch& operator=(const NodeWatch&) = delete;

  void observe(const Event& event);
  void on_command_started();

  /// Whether every chosen GPU's process list has been asked for since this time.
  [[nodiscard]] bool has_looked_since(Moment at) const;

  /// Call this once the window has both its ends, and before the functions below.
  void close();
  [[nodiscard]] bool saw_a_gpu_used() const;
  /// Adds the node's findings to `summary`, and its judged GPUs to `summary` and `judged`.
  /// `some_gpu_was_used` refers to all nodes.
  void conclude(Summary& summary, bool some_gpu_was_used, std::vector<const GpuWatch*>& judged);

  /// What is wrong with this node's part of the record, if anything.
  [[nodiscard]] std::optional<std::string> damage() const;

 private:
  GpuWatch* find(const std::string& uuid);
  template <class Body>
  void pass_on(const std::string& uuid, Moment at, const Body& body);
  void select(const Selected& selected);
  void list(Moment at, const ProcessesListed& listed);
  void list_unwatched(Moment at, const ProcessesListed& listed);
  void count_holders_again(GpuWatch& gpu) const;
  /// The PIDs of the unresolved new processes on the node's other GPUs. Our device holders are counted over
  /// all of a vendor's devices, so they must account for these too.
  [[nodiscard]] std::set<int> new_processes_beside(const GpuWatch& gpu) const;
  void report_trouble(Moment at, const Trouble& trouble);
  void take_samples(const Event& event, const std::string& uuid);
  void start_watch(Moment at, const WatchStarted& watch);
  [[nodiscard]] std::vector<GpuWatch*> selected_gpus() const;

  NodeContext context_;
  Rules rules_;
  UnwatchedGpus unwatched_{context_};
  std::optional<Hello> hello_;
  std::optional<Selected> selected_;
  bool watched_ = false;
  bool names_an_unknown_gpu_ = false;
  bool has_bad_window_ = false;
  bool delegates_ = false;
  /// How far this node's clock has turned out to lag the supervisor's.
  Seconds lag_{0};
  std::map<std::string, std::unique_ptr<GpuWatch>> gpus_;
};

}  // namespace gputare
