#include "judge/verdict/rules/rules.hpp"

namespace gputare::rules {
namespace {

constexpr std::size_t most_notices = 256;

class WithoutLock final : public Rule {
 public:
  void on_unlocked(const Unlocked& notice) override {
    if (notices_.size() < most_notices) notices_.push_back(notice);
  }

  void conclude(Findings& findings) override {
    for (const auto& [refused, gpu, cause] : notices_) {
      Findings about = gpu ? findings.about(*gpu) : findings;
      about.add({refused ? RuleId::lock_unverified : RuleId::setting_changed, "unlocked", std::nullopt,
                 cause.what, cause.next_step});
    }
  }

 private:
  std::vector<Unlocked> notices_;
};

}  // namespace

std::unique_ptr<Rule> unlocked(const NodeContext& /*node*/) { return std::make_unique<WithoutLock>(); }

}  // namespace gputare::rules
