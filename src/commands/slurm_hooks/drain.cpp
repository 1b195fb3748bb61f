#include "commands/slurm_hooks/drain.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "commands/slurm_hooks/gpu_check.hpp"
#include "node/process/procfs.hpp"
#include "node/process/slurm_job.hpp"
#include "record/model/back_off.hpp"
#include "session/client/ending.hpp"

namespace gputare::hooks {
namespace {

constexpr Seconds check_interval = 100ms;
// A node is not drained for one bad look: utilization lags, and a process may be on its way out.
constexpr Seconds time_for_second_looks = 1s;
constexpr Seconds hang_that_voids_a_sample = 1s;

class Drain {
 public:
  Drain(const Context& context, const Devices& devices, JobLocks& locks)
      : context_(context),
        supervisor_(context.supervisor),
        devices_(devices),
        locks_(locks),
        procfs_(context.options.procfs.value_or("/proc")),
        tenants_(context.job, procfs_) {
    for (const int index : selection::gpu_indexes(devices))
      if (!supervisor_.node().at(index).info.error) watched_[index];
    supervisor_.on_event = [this](const Event& /*event*/, const GpuState* gpu) {
      if (gpu != nullptr && gpu->sample.memory_used && watched_.contains(gpu->info.index))
        watched_[gpu->info.index].trend.add(*gpu->sampled_at, *gpu->sample.memory_used);
    };
  }

  ~Drain() { supervisor_.on_event = nullptr; }
  Drain(const Drain&) = delete;
  Drain& operator=(const Drain&) = delete;

  void run() {
    start_watching();
    const Time benefit_of_doubt = after(BootClock::now(), time_for_second_looks);
    while (true) {
      check_all();
      if (context_.time_left() <= 0s || supervisor_.interruption() || !is_worth_waiting(benefit_of_doubt))
        break;
      if (context_.hook == Hook::epilog && context_.options.hooks.kill) end_leftovers();
      pause();
      locks_.survey();
      locks_.restore_due();
    }
    for (const auto& [index, gpu] : watched_)
      for (const auto& [condition, text] : gpu.check.lines)
        context_.progress.add(condition, text, uuid(index));
  }

 private:
  struct Watched {
    MemoryTrend trend;
    GpuCheck check;
  };

  [[nodiscard]] const std::string& uuid(int index) const { return supervisor_.node().at(index).info.uuid; }

  void start_watching() {
    Watch watch{.interval = check_interval, .list_interval = list_interval, .awaits_departures = true};
    for (const auto& [index, gpu] : watched_) watch.gpus.push_back(uuid(index));
    if (watch.gpus.empty()) return;
    unanswered_ =
        error_of(supervisor_.ask(watch, std::min(context_.time_left(), context_.options.driver_timeout),
                                 Supervisor::Interruptible::yes));
  }

  void pause() {
    const Time until = std::min(context_.deadline, after(BootClock::now(), check_interval));
    while (BootClock::now() < until) supervisor_.poll(until);
  }

  [[nodiscard]] std::optional<GpuCheck::Line> why_unknown(const GpuState& gpu) const {
    if (const auto sound = supervisor_.can_go_on(); !sound) return {{HookCondition::error, sound.error()}};
    if (auto error = unusable(gpu)) return {{HookCondition::error, *error}};
    auto hung = supervisor_.hung_call({gpu.info.uuid}, gpu.sampled_at ? hang_that_voids_a_sample : 0s);
    if (!hung && !gpu.sampled_at) hung = unanswered_.value_or(Error{"it has not been read in time"});
    if (hung) return {{HookCondition::timeout, *hung}};
    return std::nullopt;
  }

  void check_all() {
    for (auto& [index, gpu] : watched_) {
      const GpuState& state = supervisor_.node().at(index);
      const auto unknown = why_unknown(state);
      // The driver can be slow to answer while it tears a large process down.
      gpu.check =
          unknown ? GpuCheck{.lines = {*unknown}, .may_clear = unknown->condition == HookCondition::timeout}
                  : check_gpu(context_, state, gpu.trend, devices_, tenants_);
    }
  }

  [[nodiscard]] bool is_worth_waiting(Time benefit_of_doubt) const {
    const auto is_wrong = [](const GpuCheck::Line& line) { return line.condition.has_value(); };
    return !locks_.held().empty() || std::ranges::any_of(watched_, [&](const auto& entry) {
      const GpuCheck& check = entry.second.check;
      return check.may_clear ||
             (BootClock::now() < benefit_of_doubt && std::ranges::any_of(check.lines, is_wrong));
    });
  }

  std::optional<ProcessId> jobs_process(int pid) {
    auto facts = read_facts(procfs_, pid);
    if (!facts) return std::nullopt;
    facts->slurm = slurm_step_of(procfs_, facts->id.pid);
    return tenants_.is_the_jobs(*facts) ? std::optional{facts->id} : std::nullopt;
  }

  void end_leftovers() {
    struct Target {
      ProcessId id;
      std::string name;
      std::string gpu;
    };
    std::vector<Target> targets;
    for (const auto& [index, gpu] : watched_)
      for (const auto& process : gpu.check.leftovers)
        targets.push_back({process.facts->id, describe(process), uuid(index)});
    for (const auto& lock : locks_.held())
      if (const auto run = jobs_process(lock.pid))
        targets.push_back({*run, fmt::format("the gputare run with pid {}", lock.pid), lock.gpu});
    std::erase_if(targets,
                  [&](const Target& one) { return signalled_.contains(one.id) || !is_living(one.id); });

    std::vector<ProcessId> processes;
    for (const auto& target : targets)
      if (signalled_.insert(target.id).second) processes.push_back(target.id);
    end_processes(supervisor_, processes, std::min(time_for_a_process_to_end, context_.time_left() / 4));
    for (const auto& [id, name, gpu] : targets)
      context_.progress.add(std::nullopt, {(is_living(id) ? "sent SIGKILL to " : "ended ") + name}, gpu);
  }

  const Context& context_;
  Supervisor& supervisor_;
  const Devices& devices_;
  JobLocks& locks_;
  Path procfs_;
  Tenants tenants_;
  /// By index.
  std::map<int, Watched> watched_;
  std::optional<Error> unanswered_;
  std::set<ProcessId> signalled_;
};

}  // namespace

void await_drain(const Context& context, const Devices& devices, JobLocks& locks) {
  Drain{context, devices, locks}.run();
}

}  // namespace gputare::hooks
