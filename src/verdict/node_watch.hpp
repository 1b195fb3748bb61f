#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "verdict/gpu_watch.hpp"

namespace gputare {

/// Takes one node's events, and judges the GPUs that CMD used there.
class NodeWatch {
 public:
  NodeWatch(const RunCase& run, std::string name);
  NodeWatch(const NodeWatch&) = delete;
  NodeWatch& operator=(const NodeWatch&) = delete;

  void observe(Moment at, const Event::Body& body);
  void on_command_started();

  /// Adds its GPUs and findings. Call it once, when the window has both its ends.
  void conclude(Summary& summary);

  /// What is wrong with its part of the record, if anything.
  [[nodiscard]] std::optional<std::string> damage() const;

 private:
  GpuWatch* find(const std::string& uuid);
  template <class Body>
  void pass_on(const std::string& uuid, Moment at, const Body& body);
  void select(const Selected& selected);
  void list(Moment at, const ProcessesListed& listed);
  void report_trouble(Moment at, const Trouble& trouble);
  [[nodiscard]] std::vector<GpuWatch*> gpus_to_judge() const;

  NodeCase case_;
  Checks checks_;
  std::optional<Hello> hello_;
  std::optional<Selected> selected_;
  bool watched_ = false;
  bool names_a_stranger_ = false;
  std::map<std::string, std::unique_ptr<GpuWatch>> gpus_;
};

}  // namespace gputare
