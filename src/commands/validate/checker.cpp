#include "commands/validate/checker.hpp"

#include <algorithm>

#include "base/overloaded.hpp"
#include "commands/validate/diagnosis.hpp"
#include "commands/validate/expectation.hpp"

namespace gputare::validate {

GpuTrace* Checker::find(const std::string& gpu) {
  const auto found = gpus_.find(gpu);
  return found == gpus_.end() ? nullptr : &found->second;
}

void Checker::observe(const Event& event) {
  const auto on_gpu = [&](const std::string& uuid, const auto& act) {
    if (GpuTrace* const gpu = find(uuid)) act(*gpu);
  };
  std::visit(
      Overloaded{
          [&](const RunStarted& run) {
            scene_.policy = run.policy;
            scene_.run = {.run_id = run.run_id, .supervisor = run.supervisor};
          },
          [&](const Hello& hello) {
            scene_.lists_are_complete = hello.sees_host_pids;
            for (const GpuInfo& gpu : hello.gpus) gpus_.try_emplace(gpu.uuid, gpu, scene_);
          },
          [&](const CommandStarted& started) { scene_.run.command = started.process; },
          [&](const Sampled& one) {
            on_gpu(one.gpu, [&](GpuTrace& gpu) { gpu.add(event.time, one.sample); });
          },
          [&](const ProcessesListed& list) { on_gpu(list.gpu, [&](GpuTrace& gpu) { gpu.add(list); }); },
          [&](const ProfilingOpened& opened) {
            on_gpu(opened.gpu, [&](GpuTrace& gpu) { gpu.counters = opened; });
          },
          [&](const ValidationPlanned& planned) { plan(planned); },
          [&](const StepOrdered& step) { order(event.time, step); },
          [&](const LoadOpened& worker) { take(worker); }, [&](const LoadApplied& load) { take(load); },
          [&](const TrialEnded& /*ended*/) { end_trial(); },
          [&](const ValidationStopped& stopped) { validation_.errors.push_back(stopped.error); },
          [](const auto& /*other*/) {}},
      event.body);
}

void Checker::plan(const ValidationPlanned& planned) {
  if (!trials_.empty()) return;
  trials_ = planned.trials;
  open_trial();
}

void Checker::open_trial() {
  examinations_.clear();
  step_.reset();
  if (current_ == trials_.size()) return;
  const Trial& trial = trials_[current_];
  scene_.field = trial.field;
  for (const auto& uuid : trial.gpus)
    if (const GpuTrace* const gpu = find(uuid))
      examinations_.try_emplace(uuid, trial, static_cast<int>(current_), *gpu);
}

void Checker::order(Time time, const StepOrdered& step) {
  if (!step_)
    for (auto& [uuid, gpu] : gpus_) gpu.forget_observations();
  step_ = step;
  for (auto& [uuid, examination] : examinations_)
    if (std::ranges::count(step.gpus, uuid) > 0) examination.begin_step(time, step);
}

void Checker::take(const LoadOpened& worker) {
  GpuTrace* const gpu = find(worker.gpu);
  if (gpu == nullptr) return;
  gpu->worker = worker;
  if (worker.error) return note_error(gpu->info, *worker.error);
  scene_.workers[worker.pid] = worker.gpu;
}

void Checker::take(const LoadApplied& load) {
  const auto found = examinations_.find(load.gpu);
  if (found == examinations_.end() || !step_) return;
  Examination& examination = found->second;
  if (load.error) note_error(examination.gpu().info, *load.error);
  if (load.remark) validation_.warnings.insert(label(examination.gpu().info) + ": " + *load.remark);
  const auto point = examination.take(load);
  if (point && on_point) on_point(*step_, examination.gpu().info, *point);
}

void Checker::note_error(const GpuInfo& gpu, const Error& error) {
  auto known = std::ranges::find(load_errors_, error, [](const auto& entry) { return entry.first; });
  auto& indexes =
      (known == load_errors_.end() ? load_errors_.emplace_back(error, std::vector<int>{}) : *known).second;
  if (std::ranges::count(indexes, gpu.index) == 0) indexes.push_back(gpu.index);
}

void Checker::end_trial() {
  if (current_ == trials_.size()) return;
  const Trial& trial = trials_[current_];
  std::vector<FieldCheck> checks;
  for (auto& [uuid, examination] : examinations_) {
    checks.push_back(examination.conclude());
    if (examination.failure()) diagnose(trial, examination, examinations_, checks.back());
  }
  std::ranges::sort(checks, {}, [](const FieldCheck& check) { return check.gpu.index; });
  if (on_checks) on_checks(trial, checks);
  std::ranges::move(checks, std::back_inserter(validation_.checks));
  ++current_;
  open_trial();
}

Validation Checker::finish() {
  on_checks = nullptr;
  validation_.complete = !trials_.empty() && current_ == trials_.size();
  const auto finished = std::ssize(validation_.checks);
  while (current_ < trials_.size()) end_trial();
  // A wrong reading stands, but a trial that was cut short has proved nothing right.
  for (auto check = validation_.checks.begin() + finished; check != validation_.checks.end(); ++check) {
    if (check->result == CheckResult::failed) continue;
    check->result = CheckResult::unsupported;
    check->reason = {"the validation ended before this was checked"};
  }
  for (const auto& [error, indexes] : load_errors_)
    validation_.errors.push_back(
        {"cannot load " + label_indexes(indexes) + ": " + error.what, error.next_step});
  return std::move(validation_);
}

std::vector<std::string> Checker::taking_part(const Trial& trial,
                                              const std::vector<std::string>& gpus) const {
  std::vector<std::string> taking;
  std::ranges::copy_if(gpus, std::back_inserter(taking), [&](const std::string& uuid) {
    const auto examination = examinations_.find(uuid);
    return !why_untried(trial, gpus_.at(uuid)) &&
           (examination == examinations_.end() || !examination->second.has_dropped_out());
  });
  return taking;
}

LoadKind Checker::heaviest_load(const std::vector<std::string>& gpus) const {
  const bool all_can = std::ranges::all_of(
      gpus, [&](const std::string& uuid) { return can_apply(gpus_.at(uuid), LoadKind::tensor); });
  return all_can ? LoadKind::tensor : LoadKind::fp32;
}

bool Checker::step_is_done() const {
  return !step_ || std::ranges::all_of(step_->gpus, [&](const std::string& uuid) {
    return examinations_.at(uuid).is_done_with_step();
  });
}

bool Checker::has_failure() const {
  return std::ranges::any_of(examinations_,
                             [](const auto& entry) { return entry.second.failure().has_value(); });
}

}  // namespace gputare::validate
