#include "commands/validate/checker.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <string>

#include "base/overloaded.hpp"
#include "commands/validate/expectation.hpp"
#include "commands/validate/field_test.hpp"

namespace gputare::validate {
namespace {

constexpr Seconds delay_step = 100ms;
constexpr Seconds longest_delay = 15s;
/// An explanation must leave at most this much of what is wrong unexplained.
constexpr double most_unexplained = 0.5;
constexpr std::size_t most_values = 2000;

struct Shown {
  Time at;
  double value;
};

/// How well the loads explain what a sensor showed.
class Fit {
 public:
  Fit(const Trial& trial, const GpuTrace& gpu) {
    const auto all = gpu.between({}, Time::max());
    for (std::size_t at = 0; at < all.size(); at += all.size() / most_values + 1)
      if (all[at].value) shown_.push_back({all[at].at, *all[at].value - baseline(trial, gpu)});
    if (trial.field == Field::power) at_rest_ = gpu.lowest();
    if (trial.field == Field::clock && !shown_.empty()) at_rest_ = shown_.back().value;
  }

  [[nodiscard]] bool never_moves() const {
    return std::ranges::all_of(shown_, [&](const Shown& one) { return one.value == shown_.front().value; });
  }

  /// A sensor that has shown one value ever since its first load may be anything but late.
  [[nodiscard]] bool moves_after_load(const FieldTest& own) const {
    return !own.truths().empty() && std::ranges::any_of(shown_, [&](const Shown& one) {
      return one.at > own.truths().front().end && one.value != shown_.back().value;
    });
  }

  [[nodiscard]] double error(const FieldTest& source, Seconds delay, double factor = 1) const {
    double sum = 0;
    for (const auto& [at, value] : shown_) {
      const Truth* const truth = truth_at(source, after(at, -delay));
      sum += std::abs(value - (truth != nullptr ? truth->level * factor : at_rest_));
    }
    return sum;
  }

  /// The least error over these delays, and its delay.
  [[nodiscard]] std::pair<double, Seconds> best(const FieldTest& source, Seconds from, Seconds to,
                                                double factor = 1) const {
    std::pair best{error(source, from, factor), from};
    for (int step = 1; from + step * delay_step <= to; ++step)
      best = std::min(best, {error(source, from + step * delay_step, factor), from + step * delay_step});
    return best;
  }

 private:
  static const Truth* truth_at(const FieldTest& source, Time at) {
    const auto found = std::ranges::lower_bound(source.truths(), at, {}, &Truth::end);
    return found != source.truths().end() && found->start <= at ? &*found : nullptr;
  }

  std::vector<Shown> shown_;
  double at_rest_ = 0;
};

std::string miss_text(Field field, const Measurement& miss) {
  const auto text = [&](double value) { return value_text(value, miss.unit); };
  const std::string_view source = field == Field::power   ? "the energy counter"
                                  : field == Field::clock ? "the kernel's cycles"
                                                          : "the load";
  const std::string range = miss.most ? fmt::format("{} to {}", text(*miss.least), text(*miss.most))
                                      : "at least " + text(*miss.least);
  if (!miss.expected) return fmt::format("it read {}, and {} would pass", text(*miss.measured), range);
  return fmt::format("it read {} against {} by {}; {} would pass", text(*miss.measured), text(*miss.expected),
                     source, range);
}

struct Explanation {
  double error;
  std::string text;
  std::optional<std::string> gpu;
};

std::optional<Explanation> explain(const Trial& trial, const FieldTest& failed,
                                   const std::map<std::string, FieldTest>& all) {
  const Measurement& miss = *failed.failure();
  const Fit fit{trial, failed.gpu()};
  const bool is_zero = *miss.measured == 0;
  if (fit.never_moves() && (is_zero || trial.field != Field::clock))
    return Explanation{
        0, is_zero && failed.gpu().lowest() == 0 ? "it is stuck at zero" : "it does not follow the load"};
  if (trial.field == Field::power && miss.expected == 0)
    return Explanation{0, "the energy counter stands still"};

  std::vector<Explanation> candidates;
  const auto [late_error, delay] = fit.best(failed, trial.max_lag, trial.max_lag + longest_delay);
  const auto late = fmt::format("it is about {:.1f} s late", delay.count());
  if (fit.moves_after_load(failed)) candidates.push_back({late_error, late});
  if (!is_zero && miss.expected > 0) {
    const double factor = *miss.measured / *miss.expected;
    candidates.push_back({fit.best(failed, 0s, trial.max_lag, factor).first,
                          fmt::format("it is off by a factor of {:.2f}", factor)});
  }
  // A steady clock that is another GPU's is also off by a factor, and the first is the better answer.
  const double unexplained = fit.best(failed, 0s, trial.max_lag).first;
  const double head_start = 0.05 * unexplained;
  for (const auto& [uuid, other] : all)
    if (&other != &failed)
      candidates.push_back({fit.best(other, 0s, trial.max_lag).first - head_start,
                            "it shows the load of " + label(other.gpu().info), uuid});
  if (candidates.empty()) return std::nullopt;
  auto best = std::ranges::min(candidates, {}, &Explanation::error);
  if (best.error >= most_unexplained * unexplained) return std::nullopt;
  // GPUs are loaded in turn, so a sensor that is late by whole turns looks like a later GPU's.
  const bool may_be_late = fit.moves_after_load(failed) && late_error <= best.error + 4 * head_start;
  if (best.gpu && may_be_late) return Explanation{best.error, fmt::format("{}, or {}", late, best.text)};
  return best;
}

/// Says in `check` how a sensor that gave a wrong reading is wrong: it gives no number, is stuck, is off by a
/// factor, is late, or shows another GPU. `all` has the tests of all GPUs, by UUID.
void diagnose(const Trial& trial, const FieldTest& failed, const std::map<std::string, FieldTest>& all,
              FieldCheck& check) {
  const Measurement& miss = *failed.failure();
  if (!miss.measured) {
    check.reason = {fmt::format("{} gives no number ({})",
                                trial.field == Field::power ? "power or the energy counter" : "it",
                                name_of(miss.measured.error()))};
  } else if (miss.unit == Unit::count) {
    check.shows_gpu = failed.gpu().listed_in_its_place();
    const auto other = all.find(check.shows_gpu.value_or(""));
    check.reason = {other == all.end()
                        ? "the load's process is not on its list"
                        : "it lists the process on " + label(other->second.gpu().info) + ", and not its own"};
  } else if (trial.least && miss.role != StepRole::rest) {
    check.reason = {fmt::format("it read {}, outside the given range of {} to {}",
                                value_text(*miss.measured, miss.unit), value_text(*miss.least, miss.unit),
                                value_text(miss.most.value_or(0), miss.unit))};
  } else {
    const auto explanation = explain(trial, failed, all);
    check.reason = {(explanation ? explanation->text + ": " : "") + miss_text(trial.field, miss)};
    if (explanation) check.shows_gpu = explanation->gpu;
  }
}

}  // namespace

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
  tests_.clear();
  step_.reset();
  if (current_ == trials_.size()) return;
  const Trial& trial = trials_[current_];
  scene_.field = trial.field;
  for (const auto& uuid : trial.gpus)
    if (const GpuTrace* const gpu = find(uuid))
      tests_.try_emplace(uuid, trial, static_cast<int>(current_), *gpu);
}

void Checker::order(Time time, const StepOrdered& step) {
  if (!step_)
    for (auto& [uuid, gpu] : gpus_) gpu.forget_observations();
  step_ = step;
  for (auto& [uuid, test] : tests_)
    if (std::ranges::count(step.gpus, uuid) > 0) test.begin_step(time, step);
}

void Checker::take(const LoadOpened& worker) {
  GpuTrace* const gpu = find(worker.gpu);
  if (gpu == nullptr) return;
  gpu->worker = worker;
  if (worker.error) return note_error(gpu->info, *worker.error);
  scene_.workers[worker.pid] = worker.gpu;
}

void Checker::take(const LoadApplied& load) {
  const auto found = tests_.find(load.gpu);
  if (found == tests_.end() || !step_) return;
  FieldTest& test = found->second;
  if (load.error) note_error(test.gpu().info, *load.error);
  if (load.remark) validation_.warnings.insert(label(test.gpu().info) + ": " + *load.remark);
  const auto point = test.take(load);
  if (point && on_point) on_point(*step_, test.gpu().info, *point);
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
  for (auto& [uuid, test] : tests_) {
    checks.push_back(test.conclude());
    if (test.failure()) diagnose(trial, test, tests_, checks.back());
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
    const auto test = tests_.find(uuid);
    return !why_untried(trial, gpus_.at(uuid)) && (test == tests_.end() || !test->second.has_dropped_out());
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
    return tests_.at(uuid).is_done_with_step();
  });
}

bool Checker::has_failure() const {
  return std::ranges::any_of(tests_, [](const auto& entry) { return entry.second.failure().has_value(); });
}

}  // namespace gputare::validate
