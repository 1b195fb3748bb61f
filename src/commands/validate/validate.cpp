#include "commands/validate/validate.hpp"

#include <unistd.h>

#include <algorithm>
#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "base/text.hpp"
#include "commands/validate/arguments.hpp"
#include "commands/validate/checker.hpp"
#include "commands/validate/load_link.hpp"
#include "commands/validate/output.hpp"
#include "commands/validate/plan.hpp"
#include "node/process/procfs.hpp"
#include "node/selection/selection.hpp"
#include "session/client/profiling.hpp"
#include "session/client/supervisor.hpp"
#include "session/node_target.hpp"
#include "session/target.hpp"
#include "session/workload/workload.hpp"

namespace gputare::validate {
namespace {

/// Stands in for a run's command. It starts the load and orders its steps, each until the checker has seen
/// enough.
class ValidationDriver final : public Workload {
 public:
  /// `checker` must get every event of the record.
  ValidationDriver(TargetContext run, const ValidateOptions& wanted, const Checker& checker,
                   ProgressPrinter& progress)
      : run_(std::move(run)),
        wanted_(wanted),
        checker_(checker),
        progress_(progress),
        load_(run_.supervisor, run_.options.driver_timeout) {}

  tl::expected<ProcessId, NotStarted> start(const std::vector<VariableChange>& environment) override;
  bool over() override;
  [[nodiscard]] Time deadline() const override;
  [[nodiscard]] Time end_time() const override { return end_time_; }
  [[nodiscard]] CommandEnded ending() const override { return ending_; }

 private:
  /// A step without a load, which we time ourselves.
  struct Pause {
    StepOrdered step;
    Time stretch_start;
    int stretches_left;
  };

  void record(Event::Body body) const;
  Result<ProcessId> begin(const std::vector<VariableChange>& environment);
  /// Returns false once there is nothing more to do.
  Result<bool> go_on();
  Result<> begin_trial();
  void end_trial();
  void order(StepOrdered step);
  void keep_pause();
  [[nodiscard]] std::vector<StepOrdered> steps_of(const Trial& trial) const;
  [[nodiscard]] Bytes most_to_hold(const std::vector<std::string>& gpus) const;

  TargetContext run_;
  const ValidateOptions& wanted_;
  const Checker& checker_;
  ProgressPrinter& progress_;
  LoadLink load_;

  std::vector<Trial> trials_;
  std::size_t current_ = 0;
  bool in_trial_ = false;
  bool had_aftermath_ = false;
  bool is_profiling_ = false;
  std::deque<StepOrdered> steps_;
  int steps_ordered_ = 0;
  std::optional<Pause> pause_;

  Time end_time_;
  CommandEnded ending_;
};

constexpr Seconds counter_interval = 200ms;
/// The time that a step needs to allocate, to try its kernel out, and to free.
constexpr Seconds time_between_steps = 150ms;
constexpr Bytes enough_to_hold = gibibytes(8);
constexpr double share_to_hold = 0.25;

Result<std::vector<Trial>> with_gpus(const ValidateOptions& wanted, const NodeState& node,
                                     const std::vector<int>& leased) {
  std::vector<Trial> trials;
  for (const auto& [trial, list] : wanted.trials) {
    auto chosen = list ? select_listed(node.hello().gpus, *list) : Selection{leased};
    if (!chosen) return fail(chosen.error());
    std::erase_if(chosen->indexes, [&](int index) { return std::ranges::count(leased, index) == 0; });
    trials.emplace_back(trial).gpus = node.uuids(chosen->indexes);
    // amdgpu does not say over what window it measures, and a short one shows a duty cycle as 0 or 100%.
    const auto is_amd = [&](int index) { return node.at(index).info.vendor == Vendor::amd; };
    if (trial.field == Field::busy && std::ranges::any_of(chosen->indexes, is_amd))
      trials.back().at_maximum = true;
  }
  return trials;
}

void ValidationDriver::record(Event::Body body) const {
  run_.record({BootClock::now(), {}, std::move(body)});
}

tl::expected<ProcessId, Workload::NotStarted> ValidationDriver::start(
    const std::vector<VariableChange>& environment) {
  return begin(environment).map_error([](const Error& error) { return NotStarted{error, exit_code::error}; });
}

Result<ProcessId> ValidationDriver::begin(const std::vector<VariableChange>& environment) {
  const std::string& gpu_list = *std::ranges::find(environment, "GPUTARE_GPUS", &VariableChange::name)->value;
  const NodeState& node = run_.supervisor.node();
  std::vector<int> leased;
  std::vector<GpuInfo> gpus;
  for (const auto uuid : split(gpu_list, ',')) {
    gpus.push_back(*std::ranges::find(node.hello().gpus, uuid, &GpuInfo::uuid));
    leased.push_back(gpus.back().index);
  }
  auto trials = with_gpus(wanted_, node, leased);
  if (!trials) return fail(trials.error());
  trials_ = std::move(*trials);
  record(ValidationPlanned{trials_});
  if (std::ranges::none_of(trials_, &Trial::loads)) return identify(::getpid());
  return load_.start(std::move(gpus), environment).map([](int pid) { return identify(pid); });
}

Time ValidationDriver::deadline() const {
  if (pause_) return after(pause_->stretch_start, pause_->step.stretch);
  return load_.is_busy() ? load_.deadline() : Time{};
}

bool ValidationDriver::over() {
  const auto going = run_.supervisor.can_go_on().and_then([&] { return go_on(); });
  if (going && *going) return false;
  load_.end();
  const auto signal = run_.supervisor.interruption();
  if (!going && !signal) record(ValidationStopped{going.error()});
  if (!going)
    ending_ = {.exit_code = signal ? exit_code::after_signal(*signal) : exit_code::error, .signal = signal};
  end_time_ = BootClock::now();
  return true;
}

Result<bool> ValidationDriver::go_on() {
  if (const auto heard = load_.drain(run_.record); !heard) return fail(heard.error());
  keep_pause();
  if (steps_ordered_ > 0 && checker_.step_is_done()) {
    load_.cut_short();
    pause_.reset();
  }
  while (!load_.is_busy() && !pause_) {
    if (!steps_.empty()) {
      order(std::move(steps_.front()));
      steps_.pop_front();
    } else if (in_trial_) {
      end_trial();
    } else if (current_ == trials_.size()) {
      return false;
    } else if (const auto begun = begin_trial(); !begun) {
      return fail(begun.error());
    }
  }
  return true;
}

std::vector<StepOrdered> ValidationDriver::steps_of(const Trial& trial) const {
  const auto gpus = checker_.taking_part(trial, trial.gpus);
  return plan_steps(trial, gpus, checker_.heaviest_load(gpus));
}

Result<> ValidationDriver::begin_trial() {
  if (current_ == 0) {
    Seconds length{0};
    for (const Trial& trial : trials_)
      for (const StepOrdered& step : steps_of(trial))
        length += step.stretch * step.stretches + time_between_steps;
    progress_.announce(trials_, run_.supervisor.node().hello(), length);
  }
  const Trial& trial = trials_[current_];
  const auto steps = steps_of(trial);
  steps_.assign(steps.begin(), steps.end());
  in_trial_ = true;
  had_aftermath_ = false;
  progress_.begin_trial(trial, !steps.empty());

  // One counter at a time: DCGM takes turns between those that a GPU cannot count together.
  Profile wanted{.gpus = trial.gpus, .interval = counter_interval};
  if (const auto number = number_of(trial.field); number && trial.reads && !steps.empty())
    wanted.fields = {*number};
  if (!std::exchange(is_profiling_, !wanted.fields.empty()) && !is_profiling_) return {};
  return start_profiling(run_.supervisor, run_.options, std::move(wanted));
}

void ValidationDriver::end_trial() {
  const Trial& trial = trials_[current_];
  if (trial.loads && checker_.has_failure() && !std::exchange(had_aftermath_, true))
    return steps_.push_back(plan_aftermath(trial, trial.gpus));
  record(TrialEnded{static_cast<int>(current_++)});
  in_trial_ = false;
}

Bytes ValidationDriver::most_to_hold(const std::vector<std::string>& gpus) const {
  Bytes most = enough_to_hold;
  for (const GpuInfo& gpu : run_.supervisor.node().hello().gpus)
    if (gpu.memory_total && std::ranges::count(gpus, gpu.uuid) > 0)
      most = std::min(most, *gpu.memory_total * (share_to_hold / static_cast<double>(std::max<std::size_t>(
                                                                     1, gpu.units.size()))));
  return most;
}

void ValidationDriver::order(StepOrdered step) {
  const Trial& trial = trials_[current_];
  step.gpus = checker_.taking_part(trial, step.gpus);
  if (step.gpus.empty()) return;
  step.step = ++steps_ordered_;
  step.trial = static_cast<int>(current_);
  record(step);
  const int stretches = most_stretches(trial, step);
  if (step.kind == LoadKind::idle) {
    pause_ = {std::move(step), BootClock::now(), stretches};
    return;
  }
  ApplyLoad order{.step = step.step,
                  .gpus = step.gpus,
                  .kind = step.kind,
                  .level = step.level,
                  .duration = step.stretch * stretches,
                  .report_interval = step.stretch};
  if (step.kind == LoadKind::memory) order.bytes = most_to_hold(step.gpus) * step.level.value;
  load_.apply(order);
}

void ValidationDriver::keep_pause() {
  const Time now = BootClock::now();
  if (!pause_ || now < deadline()) return;
  const Time start = std::exchange(pause_->stretch_start, now);
  for (const auto& gpu : pause_->step.gpus)
    record(LoadApplied{.step = pause_->step.step, .gpu = gpu, .start = start, .end = now, .method = "none"});
  if (--pause_->stretches_left == 0) pause_.reset();
}

std::vector<std::string> load_command() { return {"gputare", "load", "--serve"}; }

/// Every item of the lists, once.
std::string united_gpus(const ValidateOptions& wanted) {
  std::vector<std::string> items;
  for (const WantedTrial& trial : wanted.trials) {
    const std::string list = trial.gpus.value_or("all");
    for (const auto item : split(list, ','))
      if (std::ranges::count(items, trim(item)) == 0) items.emplace_back(trim(item));
  }
  return std::ranges::count(items, "all") > 0 ? "all" : join(items, ",");
}

}  // namespace

Result<> adapt_options(Options& options, const ValidateOptions& wanted) {
  if (std::ranges::any_of(wanted.trials, [](const WantedTrial& each) { return each.gpus.has_value(); })) {
    if (options.gpus) return fail("-i and --gpus both choose the GPUs", "give one of them");
    options.gpus = united_gpus(wanted);
  }
  if (std::ranges::none_of(wanted.trials, [](const WantedTrial& each) { return each.trial.loads; }))
    options.no_wait = true;
  options.profiling = true;
  // A config file may hold these for benchmarks.
  options.interval = Options{}.interval;
  options.retries = 0;
  options.policy.part = {};
  options.metrics = {};
  return {};
}

Validated run_validation(const Options& options, const ValidateOptions& wanted, ProgressPrinter& progress,
                         const std::function<void(const Event&)>& on_event) {
  Checker checker;
  checker.on_point = [&](const StepOrdered& step, const GpuInfo& gpu, const Measurement& point) {
    progress.add(step, gpu, point);
  };
  checker.on_checks = [&](const Trial& trial, std::span<const FieldCheck> checks) {
    progress.end_trial(trial, checks);
  };

  std::optional<TargetContext> context;
  const RunPlan plan{
      .command = load_command(),
      .make_target =
          [&](const TargetContext& run) {
            context.emplace(run).is_a_validation = true;
            return make_node_target(*context);
          },
      .make_workload =
          [&](Supervisor& /*supervisor*/, const RunStarted& /*header*/, const Path& /*record*/) {
            return std::make_unique<ValidationDriver>(*context, wanted, checker, progress);
          },
      .on_event =
          [&](const Event& event) {
            checker.observe(event);
            on_event(event);
          }};
  RunResult run = supervise(options, plan);
  progress.finish();
  return {checker.finish(), std::move(run)};
}

void StoredValidation::observe(const Event& event) {
  if (const auto* const header = std::get_if<RunStarted>(&event.body);
      header != nullptr && header->command == load_command())
    checker_.emplace();
  if (checker_) checker_->observe(event);
}

std::optional<Validation> StoredValidation::finish() {
  return checker_ ? std::optional{checker_->finish()} : std::nullopt;
}

}  // namespace gputare::validate
