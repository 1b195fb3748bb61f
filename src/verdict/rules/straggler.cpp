#include <fmt/format.h>

#include "base/quantity_text.hpp"
#include "stats/histogram.hpp"
#include "verdict/rules/rules.hpp"

namespace gputare::rules {
namespace {

/// With less, the median clock may be that of a GPU waking up.
constexpr Seconds least_busy_time = 500ms;

bool is_comparable(const JudgedGpu& gpu) {
  return gpu.busy_time >= least_busy_time && gpu.summary.clock_median;
}

class Straggler final : public Check {
 public:
  explicit Straggler(const NodeCase& node) : node_(node) {}

  void on_judged(std::span<const JudgedGpu> gpus) override {
    for (const JudgedGpu& gpu : gpus) {
      if (!is_comparable(gpu)) continue;
      Histogram twins;
      for (const JudgedGpu& other : gpus) {
        if (&other != &gpu && is_comparable(other) && other.summary.info.name == gpu.summary.info.name)
          twins.add(other.summary.clock_median->value, 1);
      }
      if (twins.empty()) continue;
      const Megahertz usual{*twins.median()};
      if (*gpu.summary.clock_median < usual * (1 - node_.run.policy.thresholds.straggler.value))
        slow_.push_back({gpu.summary.info.uuid, *gpu.summary.clock_median, usual});
    }
  }

  void conclude(Findings& findings) override {
    for (const auto& [uuid, clock, usual] : slow_) {
      findings.about(uuid).add({Rule::straggler, "clock", std::nullopt,
                                fmt::format("ran at {}, {} below its twins' {}", to_text(clock),
                                            to_text(Ratio{1 - clock / usual}), to_text(usual))});
    }
  }

 private:
  struct Slow {
    std::string uuid;
    Megahertz clock;
    Megahertz usual;
  };

  const NodeCase& node_;
  std::vector<Slow> slow_;
};

}  // namespace

std::unique_ptr<Check> straggler(const NodeCase& node) { return std::make_unique<Straggler>(node); }

}  // namespace gputare::rules
