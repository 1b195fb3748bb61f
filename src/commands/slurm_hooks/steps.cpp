#include "commands/slurm_hooks/steps.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "commands/monitor/job_files.hpp"
#include "commands/slurm_hooks/gpu_check.hpp"
#include "commands/slurm_hooks/job_locks.hpp"
#include "commands/slurm_hooks/mapping_files.hpp"
#include "commands/slurm_hooks/numbering.hpp"
#include "node/process/procfs.hpp"
#include "node/process/slurm_job.hpp"
#include "record/model/sample.hpp"
#include "session/client/choice.hpp"
#include "session/leftovers.hpp"

namespace gputare::hooks {
namespace {

constexpr Seconds check_interval = 100ms;
// One bad sample does not drain a node, since utilization lags and a process may be on its way out.
constexpr Seconds time_for_second_chances = 1s;
constexpr Seconds hang_that_voids_a_sample = 1s;

class Drain {
 public:
  Drain(const HookContext& context, const JobDevices& devices, JobLocks& locks)
      : context_(context),
        supervisor_(context.supervisor),
        devices_(devices),
        locks_(locks),
        procfs_(context.options.procfs.value_or("/proc")),
        job_processes_(context.job, procfs_) {
    for (const int index : selection::gpu_indexes(devices))
      if (!supervisor_.node().at(index).info.error) watched_[index];
    events_ = supervisor_.on_event([this](const Event& /*event*/, const GpuState* gpu) {
      if (gpu != nullptr && gpu->sample.memory_used && watched_.contains(gpu->info.index))
        watched_[gpu->info.index].trend.add(*gpu->sampled_at, *gpu->sample.memory_used);
    });
  }

  void run() {
    start_watching();
    const Time benefit_of_doubt = after(BootClock::now(), time_for_second_chances);
    while (true) {
      check_all();
      if (context_.time_left() <= 0s || supervisor_.interruption() || !is_worth_waiting(benefit_of_doubt))
        break;
      if (context_.hook == Hook::epilog && context_.options.kill) end_leftovers();
      pause();
      locks_.survey();
      locks_.restore_due();
    }
    for (const auto& [index, gpu] : watched_)
      for (const auto& [condition, text] : gpu.check.lines)
        context_.progress.add(condition, text, uuid(index));
  }

 private:
  struct DrainingGpu {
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
                  : check_gpu(context_, state, gpu.trend, devices_, job_processes_);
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
    return job_processes_.is_the_jobs(*facts) ? std::optional{facts->id} : std::nullopt;
  }

  void end_leftovers() {
    struct DoomedProcess {
      ProcessId id;
      std::string name;
      std::string gpu;
    };
    std::vector<DoomedProcess> targets;
    for (const auto& [index, gpu] : watched_)
      for (const auto& process : gpu.check.leftovers)
        targets.push_back({process.facts->id, describe(process), uuid(index)});
    for (const auto& lock : locks_.held())
      if (const auto run = jobs_process(lock.pid))
        targets.push_back({*run, fmt::format("the gputare run with pid {}", lock.pid), lock.gpu});
    std::erase_if(
        targets, [&](const DoomedProcess& one) { return signalled_.contains(one.id) || !is_living(one.id); });

    std::vector<ProcessId> processes;
    for (const auto& target : targets)
      if (signalled_.insert(target.id).second) processes.push_back(target.id);
    end_processes(supervisor_, processes, std::min(time_for_a_process_to_end, context_.time_left() / 4));
    for (const auto& [id, name, gpu] : targets)
      context_.progress.add(std::nullopt, {(is_living(id) ? "sent SIGKILL to " : "ended ") + name}, gpu);
  }

  const HookContext& context_;
  Supervisor& supervisor_;
  const JobDevices& devices_;
  JobLocks& locks_;
  Path procfs_;
  JobProcesses job_processes_;
  /// The job's GPUs that could be opened, by index.
  std::map<int, DrainingGpu> watched_;
  std::optional<Error> unanswered_;
  std::set<ProcessId> signalled_;
  Subscription events_;
};

/// Watches the devices until nothing is wrong that could pass, or the time is up, and reports what remains.
/// Meanwhile it undoes each lock that falls due and, with --kill, ends the job's processes.
void await_drain(const HookContext& context, const JobDevices& devices, JobLocks& locks) {
  Drain{context, devices, locks}.run();
}

// These are shares of the hook's time. One hung GPU, which may be another job's, must leave time for this
// job's GPUs. A driver that hangs as a whole must leave time for the mapping files.
constexpr double share_for_one_call = 0.7;
constexpr double share_for_opening = 0.9;
constexpr double share_for_other_hooks = 0.3;

// The config file is shared with `run`, whose choice of GPUs and limits for a fair start do not apply to a
// hook.
HookOptions for_a_hook(HookOptions options, Seconds time) {
  options.gpus.reset();
  options.policy.own.clear();
  options.policy.gate.max_temperature.reset();
  options.driver_timeout = std::min(options.driver_timeout, time * share_for_one_call);
  options.lookup_timeout = 0s;
  return options;
}

class Steps {
 public:
  explicit Steps(const HookContext& context)
      : context_(context), job_(context.job), progress_(context.progress), locks_(context) {}

  void take() {
    if (context_.hook == Hook::epilog) {
      progress_.begin("removing the job from the mapping files");
      monitor::remove_job_file(context_.options.state_dir, job_.id);
      add_errors(remove_job(job_, context_.options, turn_deadline()));
      progress_.begin("reading the journal");
      locks_.survey();
    }
    if (job_.gpus.empty() && !locks_.job_has_any()) return;

    progress_.begin("opening the driver");
    const auto found = find_gpus();
    if (context_.hook == Hook::prolog) {
      write_mapping_files(found);
      note_for_the_monitor(found);
    }
    progress_.begin("restoring settings");
    locks_.survey();
    locks_.restore_due();
    progress_.begin("checking the GPUs");
    await_drain(context_, found ? found->devices : JobDevices{}, locks_);
    locks_.name_the_rest();
  }

 private:
  [[nodiscard]] const Hello& hello() const { return context_.supervisor.node().hello(); }

  [[nodiscard]] Time turn_deadline() const {
    return after(BootClock::now(), context_.time_left() * share_for_other_hooks);
  }

  void add_errors(const std::vector<Error>& errors) {
    for (const auto& error : errors) progress_.add(HookCondition::error, error);
  }

  // If the driver of the job's GPUs is broken, the hook must not check the other vendor's GPUs instead.
  [[nodiscard]] Result<> check_drivers() const {
    for (const auto& driver : hello().drivers)
      if (driver.installed && driver.error && (driver.vendor == Vendor::amd) == job_.is_for_amd)
        return fail(*driver.error);
    return check_has_gpus(hello());
  }

  std::nullopt_t give_up(HookCondition condition, const Error& error) {
    progress_.add(condition, error);
    return std::nullopt;
  }

  std::optional<JobGpus> find_gpus() {
    const Seconds patience = context_.options.driver_timeout;
    const Seconds kept_back = context_.time_left() * (1 - share_for_opening);
    const auto deadline = [&] { return after(context_.deadline, -kept_back); };
    const Time start = BootClock::now();
    const auto opened =
        context_.supervisor.open(patience, deadline).and_then([&] { return check_drivers(); });
    const Seconds spent = BootClock::now() - start;
    const Seconds start_time = context_.supervisor.start_time();
    const bool gave_up = BootClock::now() >= deadline() || spent >= start_time + patience ||
                         spent >= context_.options.driver_start_timeout;
    const auto trouble = gave_up ? HookCondition::timeout : HookCondition::error;
    if (opened && start_time >= slow_start) progress_.add(std::nullopt, finished_slow_start(start_time));
    hello_ = hello();
    progress_.learn(hello_, {});
    if (job_.gpus.empty()) return std::nullopt;
    if (!opened) return give_up(trouble, opened.error());

    const auto step = own_slurm_step();
    auto found =
        find_job_gpus(hello_.gpus, job_, context_.options.gpu_numbers, step && step->is_in_job(job_.id));
    if (!found) return give_up(HookCondition::error, found.error());
    const auto indexes = selection::gpu_indexes(found->devices);
    progress_.learn(hello_, context_.supervisor.node().uuids(indexes));
    locks_.set_gpus(context_.supervisor.node().uuids(indexes));
    for (const int index : indexes)
      if (const auto& gpu = context_.supervisor.node().at(index).info; gpu.error)
        progress_.add(trouble, failed_to("read " + label(gpu), *gpu.error).value());
    return *found;
  }

  void write_mapping_files(const std::optional<JobGpus>& found) {
    const auto& options = context_.options;
    // The driver has answered, and Slurm's entries do not fit its GPUs.
    if (!found && !hello_.gpus.empty()) return;
    progress_.begin("writing the mapping files");
    const auto names = name_for_exporters(hello_.gpus, found, job_, options);
    add_errors(enter_job(job_, names, options, turn_deadline()));
    const bool lacks_numbers = (!found || found->renumbered) && names.dcgm_exporter.empty();
    if (lacks_numbers && (options.dcgm_exporter_dir || options.amd_exporter_dir ||
                          (options.jobstats_dir && names.jobstats.empty())))
      progress_.add(std::nullopt,
                    {"mapping files are left out: without the driver's list of all GPUs, they take "
                     "gpu-numbers = \"index\""});
  }

  // A missing label is not worth a drained node, so a failure here is only a note.
  void note_for_the_monitor(const std::optional<JobGpus>& found) {
    monitor::JobFile file{.id = job_.id,
                          .sluid = job_.sluid,
                          .uid = job_.uid,
                          .details = job_.details,
                          .written = BootClock::now()};
    if (found) {
      file.gpus = context_.supervisor.node().uuids(selection::gpu_indexes(found->devices));
    } else {
      for (const auto& entry : job_.gpus)
        if (entry.is_uuid()) file.gpus.push_back(entry.text);
    }
    if (file.gpus.empty()) return;
    progress_.begin("noting the job for the monitor");
    if (const auto written = monitor::write_job_file(context_.options.state_dir, file); !written)
      progress_.add(std::nullopt, written.error());
  }

  const HookContext& context_;
  const Job& job_;
  ReportBuilder& progress_;
  JobLocks locks_;
  /// Each `JobDevice` points into this copy, since the supervisor's hello is replaced along with its agent.
  Hello hello_;
};

}  // namespace

void take_steps(Hook hook, const Job& job, HookOptions options, const Time& deadline,
                ReportBuilder& progress) {
  options = for_a_hook(std::move(options), deadline - BootClock::now());
  Supervisor supervisor{options};
  const Subscription start_times =
      supervisor.on_start_time([&](Seconds allowed) { progress.note_start_time(allowed); });
  const HookContext context{hook, job, options, supervisor, progress, deadline};
  Steps{context}.take();
  progress.finish();
}

}  // namespace gputare::hooks
