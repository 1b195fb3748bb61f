#include <fmt/format.h>

#include <map>

#include "base/quantity_text.hpp"
#include "judge/verdict/rule.hpp"
#include "judge/verdict/tick_reader.hpp"
#include "judge/verdict/window.hpp"

namespace gputare::rules {
namespace {

constexpr std::string_view driver_advice = "run again; if it recurs, see gputare status and the kernel log";

std::string_view explain(Missing why) {
  switch (why) {
    case Missing::no_permission: return "permission was denied";
    case Missing::garbled: return "the driver's answers made no sense";
    case Missing::stale: return "the firmware's counters stood still";
    case Missing::resetting: return "the GPU was being reset";
    case Missing::device_lost: return "the GPU was lost";
    case Missing::not_supported: return "the driver stopped offering it";
    default: return "the driver gave an error";
  }
}

class GpuGap final : public GpuRule<GpuGap> {
 public:
  explicit GpuGap(const GpuContext& gpu) : gpu_(gpu) {}

  void on_tick(const Tick& tick) override {
    opened_ = opened_ || tick.period == Period::before;
    closed_ = closed_ || (gpu_.run.ended && tick.at >= gpu_.run.window.whole().last);
    if (!Rests::is_resting(tick, gpu_)) working_time_ += tick.weight;
    const Seconds overdue = tick.sample.driver_time.value_or(Seconds{0}) - gpu_.thresholds().late_sample_time;
    if (tick.period == Period::during && overdue > Seconds{0}) {
      stuck_.add(Span{tick.since, tick.at + overdue}, overdue);
      overdue_ += overdue;
    }
  }

  void on_trouble(Moment /*at*/, Period period, const Trouble& trouble) override {
    if (period != Period::before || !opened_) trouble_ = trouble.message;
  }

  void conclude(Findings& findings) override {
    const bool reported = report_gaps(findings) || report_stuck_calls(findings);
    if (!reported) report_lesser_stalls(findings);
    report_stalls_at_rest(findings);
    // A log has no snapshots around a command, and `not-logged` tells what it lacks.
    if (gpu_.run.header.log) return;
    if (!reported && (!opened_ || (!closed_ && gpu_.run.complete))) {
      const Moment at = opened_ ? gpu_.run.window.whole().last : gpu_.run.window.whole().first;
      findings.add(
          {RuleId::telemetry_gap, "no-look", Span{at, at},
           fmt::format("it was not read at the command's {}{}", opened_ ? "end" : "start", because()),
           std::string{driver_advice}});
    }
    if (gpu_.coverage(Needed::memory).never_offered() && gpu_.coverage(Needed::processes).never_offered()) {
      findings.add({RuleId::telemetry_gap, "no-evidence", std::nullopt,
                    "it offers neither its memory nor its processes, so another user would go unseen",
                    "if nobody else can use this GPU, add --rule telemetry-gap=note"});
    }
  }

 private:
  struct Gap {
    std::vector<std::string> readings;
    Occurrences when{0s};
    Seconds length{0};
  };

  [[nodiscard]] std::string because() const { return trouble_.empty() ? "" : ": " + trouble_; }

  [[nodiscard]] bool stalled_too_much(const Coverage& coverage) const {
    const Seconds stalled = coverage.stalls_at_work().time;
    // The working time leaves out a stall in which no samples came, so the stall is added. If only one
    // reading failed, that counts it twice, and the judged time bounds the sum.
    const Seconds working = std::min(working_time_ + stalled, gpu_.run.window.length());
    return stalled > 0s && stalled >= working * gpu_.thresholds().stall_share.value;
  }

  void report_lesser_stalls(Findings& findings) const {
    Coverage::Stalls longest;
    for (const auto& [reading, name] : names(Needed{})) {
      const Coverage& coverage = gpu_.coverage(reading);
      Coverage::Stalls stalls = coverage.stalls_at_work();
      if (coverage.other_stalls().when) extend(stalls.when, *coverage.other_stalls().when);
      stalls.time += coverage.other_stalls().time;
      if (stalls.time > longest.time) longest = stalls;
    }
    if (!longest.when) return;
    findings.add({.rule = RuleId::telemetry_gap,
                  .cause = "stall",
                  .when = longest.when,
                  .message = fmt::format("readings stalled for {} of {}{}", to_text(longest.time),
                                         to_text(gpu_.run.window.length()), because()),
                  .only_a_note = true});
  }

  void report_stalls_at_rest(Findings& findings) const {
    const Coverage::Stalls& stalls = gpu_.coverage(Needed::busy).stalls_at_rest();
    if (!stalls.when) return;
    findings.add(
        {.rule = RuleId::telemetry_gap,
         .cause = "stall-at-rest",
         .when = stalls.when,
         .message = fmt::format("readings stalled for {} while the GPU rested, as they do while host "
                                "memory is being pinned",
                                to_text(stalls.time)),
         .only_a_note = true});
  }

  [[nodiscard]] Occurrences gaps_that_count(const Coverage& coverage) const {
    const Window& window = gpu_.run.window;
    const bool all_count = coverage.has_gap(gpu_.thresholds(), window) || stalled_too_much(coverage);
    Occurrences counted{0s};
    if (coverage.blank()) {
      counted.add(window.whole(), window.length());
      return counted;
    }
    for (const Occurrence& gap : coverage.gaps())
      if (all_count || gpu_.run.weighs_on_a_phase(gap, gpu_.thresholds().gap_share)) counted.add(gap);
    return counted;
  }

  /// Readings that failed for the same reason share a finding.
  bool report_gaps(Findings& findings) const {
    const Window& window = gpu_.run.window;
    std::map<std::optional<Missing>, Gap> gaps;
    for (const auto& [reading, name] : names(Needed{})) {
      const Coverage& coverage = gpu_.coverage(reading);
      const Occurrences counted = gaps_that_count(coverage);
      if (counted.empty()) continue;
      Gap& gap = gaps[coverage.reason()];
      gap.readings.emplace_back(name);
      gap.when.add(counted);
      Seconds length{0};
      for (const Occurrence& each : counted) length += each.time;
      gap.length = std::max(gap.length, length);
    }
    for (const auto& [why, gap] : gaps) {
      const bool everything =
          gap.readings.size() == names(Needed{}).size() || (!why && gap.readings.size() > 2);
      for (const Occurrence& each : gap.when) {
        findings.add(
            {RuleId::telemetry_gap, cause_of(why), each.span,
             fmt::format("no {} for {} of {}{}",
                         everything ? "readings" : "reading of " + in_words(gap.readings),
                         to_text(gap.when.size() == 1 ? gap.length : window.overlap(each.span)),
                         to_text(window.length()), why ? fmt::format(": {}", explain(*why)) : because()),
             advice(why)});
      }
    }
    return !gaps.empty();
  }

  /// After a slow sample a longer pause counts as normal. That must not excuse a call that hangs, so those
  /// are checked here.
  bool report_stuck_calls(Findings& findings) const {
    const Seconds overdue = overdue_ - gpu_.coverage(Needed::busy).excused();
    if (stuck_.empty() || overdue <= gpu_.run.window.length() * gpu_.thresholds().gap_share.value)
      return false;
    for (const Occurrence& each : stuck_) {
      findings.add({RuleId::telemetry_gap, "stuck", each.span,
                    fmt::format("the driver's answers were {} overdue{}",
                                to_text(std::min(each.time, overdue)), because()),
                    std::string{driver_advice}});
    }
    return true;
  }

  [[nodiscard]] std::string cause_of(std::optional<Missing> why) const {
    if (why) return std::string{name_of(*why)};
    return trouble_.empty() ? "no-samples" : "no-answer";
  }

  [[nodiscard]] std::string advice(std::optional<Missing> why) const {
    if (why == Missing::no_permission) return "run as a user who may read this GPU";
    if (why == Missing::device_lost || why == Missing::resetting) return "";
    if (!why && trouble_.empty())
      return "run again; on an overloaded host, sample less often with --interval";
    return std::string{driver_advice};
  }

  const GpuContext& gpu_;
  bool opened_ = false;
  bool closed_ = false;
  Occurrences stuck_;
  Seconds overdue_{0};
  Seconds working_time_{0};
  std::string trouble_;
};

class NodeGap final : public Rule {
 public:
  void on_host(Moment at, Period period, const HostSampled& host) override {
    // The suspended time is the difference of two clocks that are read one after the other, so it jitters.
    constexpr Seconds shortest_suspend = 250ms;
    const auto step = suspends_.step(at, period, host.suspended_time);
    if (!step || step->growth < shortest_suspend) return;
    suspended_.add(step->span, step->growth);
  }

  // Whole events were lost, and any of them may have named a foreign process that then stayed to the end.
  void on_trouble(Moment at, Period period, const Trouble& trouble) override {
    if (trouble.gpu || period == Period::after) return;
    if (!troubled_) trouble_ = trouble.message;
    extend(troubled_, Span{at - list_interval, Moment::max()});
  }

  void conclude(Findings& findings) override {
    for (const Occurrence& each : suspended_) {
      findings.add({RuleId::telemetry_gap, "suspend", each.span,
                    "the host was suspended for " + to_text(each.time),
                    "run again, and keep the host awake, as with systemd-inhibit"});
    }
    if (troubled_ && !findings.blames(RuleId::telemetry_gap, trouble_))
      findings.add({RuleId::telemetry_gap, "trouble", troubled_, trouble_, std::string{driver_advice}});
  }

 private:
  Counter<Seconds> suspends_;
  Occurrences suspended_;
  std::optional<Span> troubled_;
  std::string trouble_;
};

class Unsupported final : public GpuRule<Unsupported> {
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
    if (lacks_sizes_ && !gpu_.lists_are_complete()) absent.emplace_back("memory by process");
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

std::unique_ptr<Rule> telemetry_gap(const GpuContext& gpu) { return std::make_unique<GpuGap>(gpu); }
std::unique_ptr<Rule> telemetry_gap(const NodeContext& /*node*/) { return std::make_unique<NodeGap>(); }

std::unique_ptr<Rule> unsupported(const GpuContext& gpu) { return std::make_unique<Unsupported>(gpu); }

}  // namespace gputare::rules
