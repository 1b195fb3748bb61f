#include "judge/verdict/rules/rules.hpp"

namespace gputare::rules {
namespace {

class Unsupported final : public Rule {
 public:
  explicit Unsupported(const GpuContext& gpu) : gpu_(gpu) {}

  void on_tick(const Tick& tick) override {
    lacks_sizes_ = lacks_sizes_ || (tick.sample.process_count && tick.sample.memory_used &&
                                    tick.sample.unlisted_memory.is(Missing::not_supported));
  }

  void conclude(Findings& findings) override {
    if (gpu_.run.header.log) return;  // `not-logged` speaks for a log.
    std::vector<std::string> absent;
    for (const auto& [reading, name] : names(Needed{}))
      if (gpu_.coverage(reading).never_offered()) absent.emplace_back(name);
    if (lacks_sizes_ && !gpu_.node.lists_are_complete) absent.emplace_back("memory by process");
    if (!gpu_.info.top_clock && !gpu_.lock() && gpu_.coverage(Needed::clock).had_value())
      absent.emplace_back("top clock");
    if (!absent.empty()) {
      const std::string readings = in_words(absent);
      findings.add({RuleId::unsupported, readings, std::nullopt,
                    "judged without its " + readings + ", which it does not report"});
    }
    for (const std::string& remark : gpu_.info.remarks)
      findings.add({RuleId::unsupported, remark, std::nullopt, remark});
  }

 private:
  const GpuContext& gpu_;
  bool lacks_sizes_ = false;
};

}  // namespace

std::unique_ptr<Rule> unsupported(const GpuContext& gpu) { return std::make_unique<Unsupported>(gpu); }

}  // namespace gputare::rules
