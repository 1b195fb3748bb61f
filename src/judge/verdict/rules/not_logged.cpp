#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/quantity_text.hpp"
#include "judge/verdict/gpu_watch.hpp"

namespace gputare::rules {
namespace {

/// nvidia-smi -l 1 runs a little slow, and a shell loop more so.
constexpr Seconds slowest_telling_pace = 1500ms;
/// A laptop's firmware moves its limit all the time, to share power with the CPU.
constexpr int most_changes_by_hand = 3;

constexpr std::string_view full_nvidia_log =
    "nvidia-smi "
    "--query-gpu=timestamp,index,name,utilization.gpu,clocks.sm,clocks.max.sm,clocks_throttle_reasons.active,"
    "power.draw,enforced.power.limit,temperature.gpu,memory.used --format=csv -lms 200";
constexpr std::string_view nvidia_process_log =
    "nvidia-smi --query-compute-apps=timestamp,gpu_bus_id,pid,process_name --format=csv -l 1";

struct Contents {
  std::vector<std::string> seen;
  std::vector<std::string> unseen;
};

Contents contents_of(const GpuWatch& watch, const LogSource& source) {
  const GpuSummary summary = watch.conditions().summary();
  const auto has = [&](Needed reading) { return watch.context().coverage(reading).had_value(); };
  Contents contents{.unseen = {"processes"}};
  const auto sort_in = [&](const char* name, bool is_there, bool is_needed) {
    if (is_there || is_needed) (is_there ? contents.seen : contents.unseen).emplace_back(name);
  };
  sort_in("clock", has(Needed::clock), true);
  sort_in("utilization", has(Needed::busy), true);
  sort_in(source.has_some_reasons ? "some throttle reasons" : "throttle reasons",
          has(Needed::throttle_reasons) && !source.has_some_reasons, true);
  sort_in("power", summary.power_mean.has_value(), false);
  sort_in("temperature", summary.temperature_peak.has_value(), false);
  sort_in("memory", has(Needed::memory), false);
  return contents;
}

std::string advice(Vendor vendor, bool lacks_readings) {
  const bool is_amd = vendor == Vendor::amd;
  const std::string readings =
      fmt::format("log with {}; ", is_amd ? "amd-smi metric --csv -w 1" : full_nvidia_log);
  return fmt::format(
      "{}gputare run also watches the processes; or log them with {}, and if none is foreign add --rule "
      "not-logged=note",
      lacks_readings ? readings : "", is_amd ? "amd-smi process -w 1" : nvidia_process_log);
}

/// A log spans many commands, and a limit that is set between two of them disturbs neither.
void excuse_limits_set_at_rest(Summary& summary, const GpuWatch& watch) {
  const int changes = watch.conditions().limit_changes_at_work();
  if (changes > 0 && changes <= most_changes_by_hand) return;
  for (Finding& finding : summary.findings) {
    if (finding.rule != RuleId::setting_changed || finding.cause != "power-limit" ||
        finding.gpu != watch.context().info.uuid)
      continue;
    finding.effect = Effect::note;
    finding.message += changes == 0 ? ", while it was not busy" : ", and kept moving, as a laptop's does";
    finding.next_step = "judge the time under one limit with --from and --to";
  }
}

void add_new(std::vector<std::string>& all, const std::vector<std::string>& more) {
  for (const std::string& name : more)
    if (std::ranges::count(all, name) == 0) all.push_back(name);
}

}  // namespace

void judge_as_a_log(Summary& summary, const RunContext& run, std::span<const GpuWatch* const> gpus,
                    Seconds interval) {
  LogSummary& log = summary.log.emplace(LogSummary{*run.header.log, interval});
  const bool is_slow = interval > slowest_telling_pace;
  for (const GpuWatch* const watch : gpus) {
    const GpuContext& gpu = watch->context();
    const auto [seen, unseen] = contents_of(*watch, log.source);
    add_new(log.seen, seen);
    add_new(log.unseen, unseen);
    Findings{summary.findings, run, gpu.node.name, gpu.info.uuid}.add(
        {RuleId::not_logged, in_words(unseen), std::nullopt,
         fmt::format("the log lacks {}{}", in_words(unseen),
                     is_slow ? fmt::format(", and its rows are {} apart", to_text(interval)) : ""),
         advice(gpu.info.vendor, is_slow || unseen.size() > 1)});
    if (!run.policy.effects.contains(RuleId::setting_changed)) excuse_limits_set_at_rest(summary, *watch);
  }
  for (Finding& finding : summary.findings)
    if (finding.rule == RuleId::telemetry_gap && !finding.next_step.empty())
      finding.next_step = "judge a stretch that has all its readings, with --from and --to";
}

}  // namespace gputare::rules
