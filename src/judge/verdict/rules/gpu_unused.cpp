#include "judge/verdict/rules/rules.hpp"

namespace gputare::rules {
namespace {

class GpuUnused final : public Rule {
 public:
  void on_uses(std::span<const Use> uses) override {
    none_used_ = !uses.empty() && std::ranges::count(uses, Use::unused) == std::ssize(uses);
  }

  void conclude(Findings& findings) override {
    if (!none_used_) return;
    findings.add({RuleId::gpu_unused, "unused", std::nullopt, "the command was not seen to use a GPU",
                  "if it drives a server that was already up, name that with --own"});
  }

 private:
  bool none_used_ = false;
};

}  // namespace

std::unique_ptr<Rule> gpu_unused(const NodeContext& /*node*/) { return std::make_unique<GpuUnused>(); }

}  // namespace gputare::rules
