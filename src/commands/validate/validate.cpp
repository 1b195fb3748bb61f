#include "commands/validate/validate.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "commands/validate/validation_driver.hpp"
#include "session/node_target.hpp"

namespace gputare::validate {
namespace {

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

Validated run_validation(const Options& options, const ValidateOptions& wanted, Progress& progress,
                         const std::function<void(const Event&)>& on_event) {
  Checker checker;
  checker.on_point = [&](const StepOrdered& step, const GpuInfo& gpu, const Point& point) {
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
