#include "commands/sweep/driver.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <iterator>
#include <limits>
#include <numeric>
#include <random>

#include "base/text.hpp"
#include "commands/experiment/series.hpp"
#include "commands/sweep/output.hpp"
#include "commands/sweep/study.hpp"

namespace gputare::sweep {
namespace {

constexpr int default_runs = 4;
constexpr int default_warmup = 1;
constexpr int default_retries = 3;
// A search halves its range with each run, so only a GPU that changes its mind all the time gets this far.
constexpr int most_probes = 40;

/// "1410", "max", "300"
std::string as_typed(const GpuSettings& value) {
  if (value.named_clock) return std::string{name_of(*value.named_clock)};
  return fmt::format("{}", value.clock ? value.clock->value : value.power_limit.value_or(Watts{0}).value);
}

ExperimentPlan plan_for(const SweepOptions& options, const std::vector<std::string>& command) {
  std::vector<std::string> values;
  for (const auto* list : {&options.clocks, &options.power_limits})
    std::ranges::transform(*list, std::back_inserter(values), as_typed);
  return {.kind = "sweep",
          .commands = {command},
          .options = {{options.power_limits.empty() ? "clocks" : "power-limits",
                       options.searches ? "auto" : join(values, ",")},
                      {"runs", std::to_string(*options.runs)},
                      {"seed", std::to_string(*options.seed)},
                      {"confidence", fmt::format("{:.6g}%", options.confidence.value * 100)},
                      {"fail-on", std::string{name_of(options.policy.fail_on)}}}};
}

class SweepDriver {
 public:
  SweepDriver(Series& series, const SweepOptions& options)
      : series_(series),
        options_(options),
        axis_(options.power_limits.empty() ? Axis::clock : Axis::power_limit),
        runs_(*options.runs) {}

  OrHalt<> visit_list() {
    const auto values = check_values(axis_ == Axis::clock ? options_.clocks : options_.power_limits);
    if (!values) return tl::make_unexpected(values.error());
    const auto order = visiting_order(values->size(), runs_, static_cast<std::uint64_t>(*options_.seed));
    total_ = order.size();
    if (auto warm = warm_up((*values)[order.front()]); !warm) return warm;
    for (const std::size_t point : order) {
      const int round = static_cast<int>(done_ / values->size()) + 1;
      if (const auto counts = measure((*values)[point], round); !counts)
        return tl::make_unexpected(counts.error());
    }
    return {};
  }

  OrHalt<> search() {
    const GpuSettings highest{.named_clock = NamedClock::max};
    if (auto warm = warm_up(highest); !warm) return warm;
    for (int probe = 1; probe <= most_probes + runs_; ++probe) {
      const Search next = search_in(series_.experiment(), runs_);
      if (next.state != Search::State::going_on) break;
      const auto counts = measure(next.clock ? GpuSettings{.clock = next.clock} : highest, probe);
      if (!counts) return tl::make_unexpected(counts.error());
      if (!*counts) break;
    }
    return {};
  }

 private:
  [[nodiscard]] GpuSettings with_the_rest(const GpuSettings& value) const {
    GpuSettings all = options_.settings;
    if (axis_ == Axis::power_limit) {
      all.power_limit = value.power_limit;
    } else {
      all.clock = value.clock;
      all.named_clock = value.named_clock;
    }
    return all;
  }

  [[nodiscard]] GpuSettings swept_part(const GpuSettings& made) const {
    if (axis_ == Axis::power_limit) return {.power_limit = made.power_limit};
    return made.clock ? GpuSettings{.clock = made.clock} : GpuSettings{.named_clock = made.named_clock};
  }

  /// Makes each setting once, so that neither the GPU's range nor the daemon's limits refuse one after an
  /// hour. Returns them in rising order, as the GPUs take them. Two that come to the same step are one.
  OrHalt<std::vector<GpuSettings>> check_values(const std::vector<GpuSettings>& values) {
    std::vector<GpuSettings> taken;
    for (const GpuSettings& value : values) {
      const auto locks = series_.try_settings(with_the_rest(value));
      if (!locks) return tl::make_unexpected(locks.error());
      const GpuSettings made = locks->empty() ? value : swept_part(locks->front().settings);
      const bool alike = std::ranges::all_of(
          *locks, [&](const AppliedLock& lock) { return swept_part(lock.settings) == made; });
      if (const auto& one = alike ? made : value; std::ranges::count(taken, one) == 0) taken.push_back(one);
    }
    std::ranges::sort(taken, {}, [](const GpuSettings& value) {
      if (value.named_clock == NamedClock::max) return std::numeric_limits<double>::infinity();
      return value.clock ? value.clock->value : value.power_limit.value_or(Watts{0}).value;
    });
    return taken;
  }

  OrHalt<PointRun> run(const GpuSettings& value, RunPlace place, const std::string& stage) {
    const auto* const unit = axis_ == Axis::power_limit ? "W" : "MHz";
    place.label = as_typed(value) + (value.named_clock ? "" : unit);
    if (total_ > 0) progress_.show(stage, static_cast<int>(total_ - done_) + 1);
    if (const auto ran = series_.run(place, with_the_rest(value)); !ran)
      return tl::make_unexpected(ran.error());
    const Summary& summary = series_.experiment().runs.back().summary;
    progress_.note_run(summary);
    return trial_of(summary, axis_);
  }

  OrHalt<> warm_up(const GpuSettings& value) {
    for (int round = 1; round <= options_.warmup.value_or(default_warmup); ++round) {
      const auto trial = run(value, {.round = round, .warmup = true}, "warming up");
      if (!trial) return tl::make_unexpected(trial.error());
      progress_.interject("warm-up at " + describe_trial(*trial, axis_));
    }
    return {};
  }

  /// Makes one run that counts. Returns false if every attempt was disturbed.
  OrHalt<bool> measure(const GpuSettings& value, int round) {
    ++done_;
    const auto stage =
        total_ == 0 ? fmt::format("run {}", done_) : fmt::format("run {} of {}", done_, total_);
    for (int retries = options_.retries.value_or(default_retries);; --retries) {
      const auto trial = run(value, {.round = round}, stage);
      if (!trial) return tl::make_unexpected(trial.error());
      if (trial->counts()) {
        progress_.interject(fmt::format("{} at {}", stage, describe_trial(*trial, axis_)));
        return true;
      }
      progress_.interject(fmt::format("{} at {} was disturbed, and is {}: {}", stage,
                                      setting_text(trial->setting, axis_),
                                      retries > 0 ? "repeated" : "left out", trial->objection));
      if (retries == 0) return false;
    }
  }

  Series& series_;
  const SweepOptions& options_;
  Axis axis_;
  int runs_;
  /// How many runs are planned. It is 0 in a search, where that is not known.
  std::size_t total_ = 0;
  std::size_t done_ = 0;
  SeriesProgress progress_;
};

/// How far a round's settings rise or fall: the size of the covariance of a point's number and its place, up
/// to a factor.
double lean_of(const std::vector<std::size_t>& round) {
  const double middle = static_cast<double>(round.size() - 1) / 2;
  double sum = 0;
  for (std::size_t place = 0; place < round.size(); ++place)
    sum += (static_cast<double>(place) - middle) * (static_cast<double>(round[place]) - middle);
  return std::abs(sum);
}

std::vector<std::size_t> level_round(std::size_t points, std::mt19937_64& random) {
  constexpr int shuffles = 64;
  std::vector<std::size_t> round(points);
  std::iota(round.begin(), round.end(), 0);
  std::shuffle(round.begin(), round.end(), random);
  auto other = round;
  for (int shuffled = 1; shuffled < shuffles; ++shuffled) {
    std::shuffle(other.begin(), other.end(), random);
    if (lean_of(other) < lean_of(round)) round = other;
  }
  return round;
}

}  // namespace

Result<Experiment> run_sweep(SweepOptions options, const std::vector<std::string>& command) {
  const bool of_clocks = options.searches || !options.clocks.empty();
  if (!of_clocks && options.power_limits.empty())
    return fail("there is nothing to sweep",
                "give --clocks 900-1800:150, --clocks auto or --power-limits 300-700:100");
  if (of_clocks && !options.power_limits.empty())
    return fail("a sweep is of --clocks or of --power-limits, not of both",
                "hold the other still, with --lock-clocks or --power-limit");

  // A config file may have these, for `run`.
  options.lock_optional = false;
  options.policy.expected_clock = of_clocks ? std::nullopt : options.policy.expected_clock;
  options.runs = options.runs.value_or(default_runs);
  if (!options.seed) options.seed = static_cast<int>(std::random_device{}() >> 1U);

  const auto series = Series::begin(options, plan_for(options, command));
  if (!series) return fail(series.error());
  SweepDriver driver{**series, options};
  const auto done = options.searches ? driver.search() : driver.visit_list();
  return (*series)->finish(done ? std::nullopt : std::optional{done.error()});
}

std::vector<std::size_t> visiting_order(std::size_t points, int rounds, std::uint64_t seed) {
  std::mt19937_64 random{seed};
  std::vector<std::size_t> order;
  std::vector<std::size_t> round;
  for (int number = 0; number < rounds; ++number) {
    // A GPU warms fastest at first, which a mirror image does not cancel, so every round is a level one.
    if (number % 2 == 0) round = level_round(points, random);
    order.insert(order.end(), round.begin(), round.end());
    std::ranges::reverse(round);
  }
  return order;
}

}  // namespace gputare::sweep
