#include <fmt/format.h>

#include "base/quantity_text.hpp"
#include "judge/verdict/counter.hpp"
#include "judge/verdict/rules/rules.hpp"

namespace gputare::rules {
namespace {

/// The kernel counts CPU time in steps of 10 ms and quotas in periods of 100 ms.
constexpr Seconds shortest_window = 500ms;

class HostBusy final : public Rule {
 public:
  explicit HostBusy(const NodeContext& node) : run_(node.run) {}

  void on_host(Moment at, Period period, const HostSampled& host) override {
    if (host.cpus) cpus_ = *host.cpus;
    if (const auto step = busy_.step(at, period, host.cpu_busy_time)) {
      busy_time_ += step->growth;
      watched_time_ += step->span.length();
    }
    if (const auto step = throttling_.step(at, period, host.cpu_throttled_time); step && step->growth > 0s) {
      throttled_time_ += step->growth;
      extend(throttled_, step->span);
    }
  }

  void conclude(Findings& findings) override {
    if (run_.window.length() < shortest_window) return;
    const Thresholds& thresholds = run_.policy.thresholds;
    if (throttled_time_ > run_.window.length() * thresholds.host_throttled.value) {
      findings.add({RuleId::host_busy, "cpu-quota", throttled_,
                    "the cgroup's CPU quota throttled the command for " + to_text(throttled_time_),
                    "raise the CPU limit of the container or job"});
    }
    // The CPU time of remote or sibling tasks is not known, and would pass for that of others.
    if (run_.spans_nodes || run_.has_siblings) return;
    if (!run_.ended || cpus_ <= Count{0} || watched_time_ < shortest_window) return;
    const Ratio load{std::min(1.0, (busy_time_ - run_.ended->cpu_time) / (watched_time_ * cpus_.value))};
    if (load > thresholds.host_load) {
      findings.add(
          {RuleId::host_busy, "cpu-load", std::nullopt,
           fmt::format("other processes kept the host's {:.0f} CPUs {} busy", cpus_.value, to_text(load)),
           "stop the other work on this host, or run again later"});
    }
  }

 private:
  const RunContext& run_;
  Count cpus_{0};
  Counter<Seconds> busy_;
  Counter<Seconds> throttling_;
  Seconds busy_time_{0};
  Seconds watched_time_{0};
  Seconds throttled_time_{0};
  std::optional<Span> throttled_;
};

}  // namespace

std::unique_ptr<Rule> host_busy(const NodeContext& node) { return std::make_unique<HostBusy>(node); }

}  // namespace gputare::rules
