#include "commands/run/script_span.hpp"

#include <algorithm>

#include "node/process/procfs.hpp"
#include "record/model/outcome.hpp"

namespace gputare {
namespace {

Seconds cpu_time_of_family(int pid) {
  auto family = descendants(pid, [](const ProcessId& /*child*/) { return true; });
  family.push_back({.pid = pid});
  Seconds total{0};
  for (const auto& member : family)
    if (const auto stat = read_stat("/proc", member.pid)) total += stat->cpu_time;
  return total;
}

}  // namespace

tl::expected<ProcessId, Workload::NotStarted> ScriptSpan::start(
    const std::vector<VariableChange>& environment) {
  cpu_time_at_start_ = cpu_time_of_family(stop_.shell().pid);
  if (const auto gone_on = let_go_(environment); !gone_on)
    return tl::make_unexpected(NotStarted{gone_on.error(), exit_code::error});
  if (time_limit_ && *time_limit_ > 0s) deadline_ = after(BootClock::now(), *time_limit_);
  descriptors_ = supervisor_.also_wait_for([this] { return stop_.interests(); });
  return stop_.shell();
}

bool ScriptSpan::over() {
  end_time_ = BootClock::now();
  const auto signal = supervisor_.interruption();
  if (!signal && !stop_.is_stopped() && end_time_ < deadline_) return false;
  descriptors_.end();
  ending_ = {.exit_code = signal ? exit_code::after_signal(*signal) : exit_code::ok,
             .signal = signal,
             .passed_time_limit = end_time_ >= deadline_,
             .cpu_time = std::max(cpu_time_of_family(stop_.shell().pid) - cpu_time_at_start_, Seconds{0})};
  return true;
}

}  // namespace gputare
