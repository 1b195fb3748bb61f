#include "commands/validate/diagnosis.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/quantity_text.hpp"
#include "commands/validate/expectation.hpp"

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
  [[nodiscard]] bool moves_after_load(const Examination& own) const {
    return !own.truths().empty() && std::ranges::any_of(shown_, [&](const Shown& one) {
      return one.at > own.truths().front().end && one.value != shown_.back().value;
    });
  }

  [[nodiscard]] double error(const Examination& source, Seconds delay, double factor = 1) const {
    double sum = 0;
    for (const auto& [at, value] : shown_) {
      const Truth* const truth = truth_at(source, after(at, -delay));
      sum += std::abs(value - (truth != nullptr ? truth->level * factor : at_rest_));
    }
    return sum;
  }

  /// The least error over these delays, and its delay.
  [[nodiscard]] std::pair<double, Seconds> best(const Examination& source, Seconds from, Seconds to,
                                                double factor = 1) const {
    std::pair best{error(source, from, factor), from};
    for (int step = 1; from + step * delay_step <= to; ++step)
      best = std::min(best, {error(source, from + step * delay_step, factor), from + step * delay_step});
    return best;
  }

 private:
  static const Truth* truth_at(const Examination& source, Time at) {
    const auto found = std::ranges::lower_bound(source.truths(), at, {}, &Truth::end);
    return found != source.truths().end() && found->start <= at ? &*found : nullptr;
  }

  std::vector<Shown> shown_;
  double at_rest_ = 0;
};

std::string miss_text(Field field, const Point& miss) {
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

std::optional<Explanation> explain(const Trial& trial, const Examination& failed,
                                   const std::map<std::string, Examination>& all) {
  const Point& miss = *failed.failure();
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

}  // namespace

void diagnose(const Trial& trial, const Examination& failed, const std::map<std::string, Examination>& all,
              FieldCheck& check) {
  const Point& miss = *failed.failure();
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

}  // namespace gputare::validate
