#include <fmt/format.h>

#include <map>

#include "base/quantity_text.hpp"
#include "judge/verdict/rules/rules.hpp"

namespace gputare::rules {
namespace {

constexpr std::size_t most_gpus_of_a_node = 256;

class MemoryThatStayed final : public Rule {
 public:
  explicit MemoryThatStayed(const NodeContext& node) : node_(node) {}

  void on_lingered(const Lingered& lingered) override {
    if (by_gpu_.size() < most_gpus_of_a_node) by_gpu_[lingered.gpu] = lingered;
  }

  void conclude(Findings& findings) override {
    for (const auto& [gpu, lingered] : by_gpu_) {
      findings.about(gpu).add({RuleId::unknown_process, "lingering-memory", std::nullopt,
                               fmt::format("{} came during the run and was still in use {} after our "
                                           "processes had gone, and this PID namespace may hide processes",
                                           to_text(lingered.memory), to_text(lingered.lasted)),
                               way_to_see_all_processes(node_.sandboxed)});
    }
  }

 private:
  const NodeContext& node_;
  std::map<std::string, Lingered> by_gpu_;
};

}  // namespace

std::unique_ptr<Rule> lingering_memory(const NodeContext& node) {
  return std::make_unique<MemoryThatStayed>(node);
}

}  // namespace gputare::rules
