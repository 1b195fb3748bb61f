#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>
#include <vector>

#include "base/quantity_text.hpp"
#include "base/stats/statistics.hpp"
#include "judge/verdict/rule.hpp"
#include "judge/verdict/window.hpp"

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
    // The kernel adds up the time of every CPU that it holds back, which can be many times the run's length.
    const Seconds throttled = throttled_ ? std::min(throttled_time_, run_.lifetime.overlap(*throttled_)) : 0s;
    if (throttled > run_.window.length() * thresholds.host_throttled.value) {
      findings.add({RuleId::host_busy, "cpu-quota", throttled_,
                    "the cgroup's CPU quota throttled the command for up to " + to_text(throttled),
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

/// The threads are first read after this long.
constexpr Seconds shortest_starvation = 500ms;

struct LossKind {
  std::optional<Seconds> HostSampled::* counter;
  const char* cause;
  const char* name;
  const char* advice;
};

constexpr std::array loss_kinds{
    LossKind{&HostSampled::lost_to_others, "other-processes", "other processes",
             "stop the other work on this host, or keep it off the benchmark's CPUs, as with taskset"},
    LossKind{&HostSampled::lost_to_steal, "steal", "the hypervisor (steal time)",
             "run again, or on a machine whose CPUs are not shared"},
    LossKind{&HostSampled::lost_to_quota, "cpu-quota", "the cgroup's CPU quota",
             "raise the CPU limit of the container or job"},
};

/// Remembers when a counter of lost time grew, within the judged time. The longer the run is, the coarser
/// that gets.
class Losses {
 public:
  /// Returns the time that was lost since the last reading, within the judged time.
  Seconds add(Moment at, Period period, std::optional<Seconds> total, const Window& window) {
    const auto step = total ? counter_.step(at, period, *total) : std::nullopt;
    const Seconds inside = step ? window.overlap(step->span) : 0s;
    if (inside <= 0s || step->growth <= 0s) return 0s;
    if (steps_.size() == most_steps) coarsen();
    steps_.push_back({step->span, step->growth * (inside / step->span.length())});
    return steps_.back().growth;
  }

  [[nodiscard]] Seconds within(Span span, const Window& window) const {
    Seconds sum{0};
    for (const auto& step : steps_)
      if (const Seconds inside = window.overlap(step.span.within(span)); inside > 0s)
        sum += step.growth * (inside / window.overlap(step.span));
    return sum;
  }

 private:
  static constexpr std::size_t most_steps = 32;

  /// Joins the two neighbours that span the least.
  void coarsen() {
    const auto joined = [&](std::size_t at) { return Span{steps_[at].span.first, steps_[at + 1].span.last}; };
    std::size_t best = 0;
    for (std::size_t at = 1; at + 1 < steps_.size(); ++at)
      if (joined(at).length() < joined(best).length()) best = at;
    steps_[best] = {joined(best), steps_[best].growth + steps_[best + 1].growth};
    steps_.erase(steps_.begin() + static_cast<std::ptrdiff_t>(best) + 1);
  }

  Counter<Seconds> counter_;
  std::vector<Counter<Seconds>::Step> steps_;
};

/// How busy the GPU was from the benchmark's first work on it to its last. Utilization lags, so it reads low
/// at both ends of that time, which are left out.
class WorkingLevel {
 public:
  explicit WorkingLevel(Seconds edge) : edge_(edge) { recent_.reserve(most_recent); }

  void add(Moment at, Seconds weight, Ratio busy, bool works) {
    const Moment worked_before = span_ ? span_->last : at;
    if (works) extend(span_, at);
    if (!span_) return;
    if (at - span_->first > edge_) sum_ = {at, sum_.time + weight, sum_.busy_time + weight * busy.value};
    if (!works) return;
    peak_ = std::max(peak_, busy);
    if (recent_.empty() || worked_before - recent_.back().until >= edge_ ||
        sum_.until - recent_.back().until >= edge_ / 16)
      recent_.push_back(sum_);
    if (recent_.size() >= most_recent) drop_old_sums();
  }

  [[nodiscard]] const std::optional<Span>& span() const { return span_; }
  /// The mean utilization. Work that is too short to have a middle is measured by its peak.
  [[nodiscard]] Ratio level() {
    drop_old_sums();
    return core_.time > edge_ / 4 ? Ratio{core_.busy_time / core_.time} : peak_;
  }

 private:
  struct Sum {
    Moment until{0};
    Seconds time{0};
    Seconds busy_time{0};
  };

  /// At most 18 sums lie within `edge_`. The older ones are dropped many at a time, which is quicker.
  static constexpr std::size_t most_recent = 24;

  void drop_old_sums() {
    const auto young =
        std::ranges::find_if(recent_, [&](const Sum& sum) { return span_->last - sum.until < edge_; });
    if (young != recent_.begin()) core_ = young[-1];
    recent_.erase(recent_.begin(), young);
  }

  Seconds edge_;
  std::optional<Span> span_;
  Ratio peak_{0};
  Sum sum_;
  /// The latest values of `sum_`, and the value just before those.
  std::vector<Sum> recent_;
  Sum core_;
};

class HostStarved final : public GpuRule<HostStarved> {
 public:
  explicit HostStarved(const GpuContext& gpu) : gpu_(gpu), work_(gpu.thresholds().busy_edge) {}

  void on_processes(Span /*step*/, Period /*period*/, std::span<const RosterEntry> processes) override {
    we_are_on_it_ = std::ranges::any_of(processes, [](const RosterEntry& entry) {
      return entry.owner == Owner::ours || entry.presumed_ours;
    });
  }

  void on_tick(const Tick& tick) override {
    if (!tick.sample.busy || tick.weight <= 0s) return;
    const Ratio busy = tick.has_reason(ThrottleReasons::idle) ? Ratio{0} : *tick.sample.busy;
    // Processes that are too short to be listed show by the load on an otherwise empty GPU.
    const bool may_be_us = we_are_on_it_ || (gpu_.roster.processes().empty() && !gpu_.info.display_active);
    work_.add(tick.at, tick.weight, busy, may_be_us && busy > Ratio{0});
    was_used_ = was_used_ || we_are_on_it_ || tick.busy;
    recent_load_.add(may_be_us ? busy.value : 0, tick.weight.count());
  }

  void on_host(Moment at, Period period, const HostSampled& host) override {
    const Span step{std::exchange(last_read_, at).value_or(at), at};
    const Window& window = gpu_.run.window;
    Seconds lost{0};
    for (std::size_t kind = 0; kind < loss_kinds.size(); ++kind)
      lost += losses_.at(kind).add(at, period, host.*loss_kinds.at(kind).counter, window);
    const Ratio load{std::exchange(recent_load_, {}).value().value_or(0)};
    if (lost > window.overlap(step) * gpu_.thresholds().host_starved.value && load > Ratio{0} &&
        load < gpu_.thresholds().fully_busy)
      starved_.add({step, lost, load.value, load.value});
  }

  void conclude(Findings& findings) override {
    if (!was_used_ || !work_.span()) return;
    const Span work = *work_.span();
    if (work_.level() < gpu_.thresholds().fully_busy && is_starved(work)) {
      // The command may have been starved for only a part of its work, though that was much of the whole.
      const bool has_phases = !gpu_.run.phases.names().empty();
      if (!has_phases || starved_.empty()) return report(findings, work, work_.level(), lost_share(work));
      for (const Occurrence& each : starved_) report(findings, each);
      return;
    }
    // Utilization lags, so at the ends of the work it reads low even where the GPU is fully busy.
    const Seconds edge = gpu_.thresholds().busy_edge;
    for (const Occurrence& each : starved_) {
      const bool is_amid_work = each.span.first >= work.first + edge && each.span.last <= work.last - edge;
      if (is_amid_work && gpu_.run.weighs_on_a_phase(each, gpu_.thresholds().host_starved))
        report(findings, each);
    }
  }

 private:
  using LostTimes = std::array<Seconds, loss_kinds.size()>;

  [[nodiscard]] LostTimes lost_within(Span span) const {
    LostTimes lost{};
    std::ranges::transform(losses_, lost.begin(),
                           [&](const Losses& losses) { return losses.within(span, gpu_.run.window); });
    return lost;
  }

  [[nodiscard]] Ratio lost_share(Span span) const {
    const LostTimes lost = lost_within(span);
    return Ratio{std::accumulate(lost.begin(), lost.end(), Seconds{0}) / gpu_.run.window.overlap(span)};
  }

  [[nodiscard]] bool is_starved(Span work) const {
    return gpu_.run.window.overlap(work) >= shortest_starvation &&
           lost_share(work) >= gpu_.thresholds().host_starved;
  }

  void report(Findings& findings, Span span, Ratio load, Ratio share) const {
    const LostTimes lost = lost_within(span);
    const LossKind& worst =
        loss_kinds.at(static_cast<std::size_t>(std::ranges::max_element(lost) - lost.begin()));
    findings.add({RuleId::host_starved, worst.cause, span,
                  fmt::format("it was only {} busy, while the command's threads lost {} of the time to {}",
                              to_text(load), to_text(std::min(share, Ratio{1})), worst.name),
                  worst.advice});
  }

  void report(Findings& findings, const Occurrence& seen) const {
    report(findings, seen.span, Ratio{seen.most}, Ratio{seen.time / gpu_.run.window.overlap(seen.span)});
  }

  const GpuContext& gpu_;
  bool we_are_on_it_ = false;
  bool was_used_ = false;
  WorkingLevel work_;
  std::array<Losses, loss_kinds.size()> losses_;
  std::optional<Moment> last_read_;
  /// The GPU's utilization since the host was last read.
  Mean recent_load_;
  /// The steps between the host's readings in which the command was starved, with the GPU's utilization.
  Occurrences starved_{0s};
};

}  // namespace

std::unique_ptr<Rule> host_busy(const NodeContext& node) { return std::make_unique<HostBusy>(node); }

std::unique_ptr<Rule> host_starved(const GpuContext& gpu) { return std::make_unique<HostStarved>(gpu); }

}  // namespace gputare::rules
