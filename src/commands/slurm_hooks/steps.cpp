#include "commands/slurm_hooks/steps.hpp"

#include <algorithm>

#include "commands/monitor/job_files.hpp"
#include "commands/slurm_hooks/drain.hpp"
#include "commands/slurm_hooks/mapping_files.hpp"
#include "node/process/slurm_job.hpp"
#include "session/client/choice.hpp"

namespace gputare::hooks {
namespace {

// Shares of the time. One hung GPU, which may be a neighbour's, must leave some for the job's own, and a
// driver that hangs as a whole some for the mapping files.
constexpr double share_for_one_call = 0.7;
constexpr double share_for_opening = 0.9;
constexpr double share_for_other_hooks = 0.3;

// The config file is also that of `run`, whose choice of GPUs and idea of a fair start do not apply.
Options for_a_hook(Options options, Seconds time) {
  options.gpus.reset();
  options.policy.own.clear();
  options.policy.gate.max_temperature.reset();
  options.driver_timeout = std::min(options.driver_timeout, time * share_for_one_call);
  options.lookup_timeout = 0s;
  return options;
}

class Steps {
 public:
  explicit Steps(const Context& context)
      : context_(context), job_(context.job), progress_(context.progress), locks_(context) {}

  void take() {
    if (context_.hook == Hook::epilog) {
      progress_.begin("removing the job from the mapping files");
      monitor::remove_job_file(context_.options.state_dir, job_.id);
      add_errors(remove_job(job_, context_.options.hooks, turn_deadline()));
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
    await_drain(context_, found ? found->devices : Devices{}, locks_);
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

  // To go by the other vendor's GPUs would be to check the wrong ones.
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
    auto found = find_job_gpus(hello_.gpus, job_, context_.options.hooks.gpu_numbers,
                               step && step->is_in_job(job_.id));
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
    const auto& options = context_.options.hooks;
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

  // A label is not worth a drained node, so a failure is only told.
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

  const Context& context_;
  const Job& job_;
  Progress& progress_;
  JobLocks locks_;
  /// A copy, which `Device`s point into. The supervisor's is replaced with its agent.
  Hello hello_;
};

}  // namespace

void take_steps(Hook hook, const Job& job, Options options, const Time& deadline, Progress& progress) {
  options = for_a_hook(std::move(options), deadline - BootClock::now());
  Supervisor supervisor{options};
  supervisor.on_start_time = [&](Seconds allowed) { progress.note_start_time(allowed); };
  const Context context{hook, job, options, supervisor, progress, deadline};
  Steps{context}.take();
  progress.finish();
}

}  // namespace gputare::hooks
