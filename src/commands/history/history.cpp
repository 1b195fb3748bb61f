// Finds the changes of each series, and holds the newest run against its past.

#include "commands/history/history.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "commands/history/causes.hpp"
#include "judge/history/newest.hpp"
#include "judge/metrics/meaning.hpp"
#include "judge/verdict/conclusion.hpp"

namespace gputare::history {
namespace {

Criterion criterion_for(const Series& series, const History& history, double confidence) {
  return {confidence, history.threshold.value, series.metric.better == Better::higher};
}

/// `first` and `last` are places in `series.counted`.
Difference difference_of(const Series& series, std::size_t first, std::size_t last,
                         const RatioEstimate& estimate, const Criterion& criterion) {
  return {.previous = series.counted[first - 1],
          .first = series.counted[first],
          .last = series.counted[last],
          .ratio = estimate.ratio(),
          .interval = interval_of(estimate, criterion.confidence),
          .outcome = decide(estimate, criterion)};
}

void find_changes(Series& series, const History& history, Causes& causes) {
  if (series.logs.empty()) return;
  const Criterion criterion = criterion_for(series, history, history.confidence.value);
  series.pieces = fit_pieces(series.logs, criterion.threshold);
  for (const Shift& shift : find_shifts(series.logs, series.pieces, criterion)) {
    Difference& change = series.changes.emplace_back(
        difference_of(series, shift.first, shift.last, shift.estimate, criterion));
    change.shape = shift.shape;
    causes.explain(change, series, shift.earliest, shift.latest);
  }
}

/// A nightly job often makes several runs of one commit, with other labels or on other GPUs. A run that a
/// later one has repeated is no longer among them.
std::set<const StoredRun*> runs_of_tonight(std::span<const StoredRun> runs) {
  constexpr Seconds longest_night = 20h;
  const StoredRun& newest = runs.back();
  std::set<const StoredRun*> tonight{&newest};
  std::set<std::pair<Setup, std::string>> repeated;
  // NOLINTNEXTLINE(modernize-loop-convert): older clangs cannot read libstdc++ 12's reverse view
  for (auto run = runs.rbegin(); run != runs.rend(); ++run) {
    const bool is_recent =
        newest.is_dated() ? run->time > *newest.time - longest_night : !run->commit.empty();
    if (run->commit != newest.commit || !is_recent) continue;
    // The rows of a table tell no command, and each may have other metrics.
    if (run->id.empty() || repeated.emplace(run->setup, run->circumstances.command).second)
      tonight.insert(&*run);
  }
  return tonight;
}

/// Where the runs since a change have gone on in the same direction, this is the largest of those further
/// steps.
std::optional<std::size_t> further_step(const Series& series, const Newest& newest, double threshold) {
  constexpr double errors_of_a_clear_step = 6;
  double largest = std::max(std::log1p(threshold), errors_of_a_clear_step * newest.estimate.standard_error);
  std::optional<std::size_t> found;
  for (std::size_t run = newest.past_end + 1; run < series.logs.size(); ++run) {
    const double step =
        (series.logs[run] - series.logs[run - 1]) * std::copysign(1.0, newest.estimate.log_ratio);
    if (step <= largest) continue;
    largest = step;
    found = run;
  }
  return found;
}

bool is_a_count(const Metric& metric) {
  return metric.better == Better::lower &&
         meaning_in(metric.unit.empty() ? metric.name : metric.unit) != Meaning::time;
}

/// A count of errors or allocations that leaves zero has no ratio, but it is worse.
bool judge_rise_from_zero(Series& series) {
  const std::size_t last = series.points.size() - 1;
  std::size_t zeros = 0;
  std::size_t previous = last;
  for (std::size_t at = last; at-- > 0 && zeros < recent_runs;) {
    const Point& point = series.points[at];
    if (point.use == Use::counted) return false;
    if (point.use == Use::unusable && point.value == 0 && zeros++ == 0) previous = at;
  }
  if (zeros < shortest_piece || !is_a_count(series.metric)) return false;
  series.latest.past_runs = zeros;
  series.latest.difference = {
      .previous = previous, .first = last, .last = last, .ratio = HUGE_VAL, .outcome = Change::worse};
  return true;
}

void judge_latest(History& history, Causes& causes) {
  const auto tonight = runs_of_tonight(history.runs);
  std::size_t gated = 0;
  for (Series& series : history.series) {
    series.latest.is_gated = tonight.contains(series.points.back().run);
    if (series.latest.is_gated) ++gated;
  }
  const double confidence = confidence_of_each(history.confidence.value, gated);

  // Only one end of an interval raises an alarm.
  const double share_of_false_alarms = (1 - history.confidence.value) / 2;
  Precedents precedents;
  std::vector<std::pair<Latest*, double>> alarms;
  for (Series& series : history.series) {
    if (series.points.back().use != Use::counted || judge_rise_from_zero(series) || series.logs.size() < 2)
      continue;
    const Criterion criterion = criterion_for(series, history, confidence);
    const Newest newest = hold_against_past(series.logs, series.pieces, criterion);
    const std::size_t last = series.logs.size() - 1;
    Latest& latest = series.latest;
    Difference& difference =
        latest.difference.emplace(difference_of(series, last, last, newest.estimate, criterion));
    latest.expected = newest.expected;
    latest.past_runs = newest.runs;
    if (latest.is(Change::worse) || latest.is(Change::better)) {
      const std::size_t first = newest.past_end;
      difference.previous = series.counted[first - 1];
      difference.first = series.counted[first];
      causes.explain(difference, series, first, first);
      if (const auto run = further_step(series, newest, criterion.threshold))
        latest.further_step = Difference{.previous = series.counted[*run - 1], .first = series.counted[*run]};
    }
    if (!latest.is_gated) continue;
    const std::size_t oldest = series.logs.size() - newest.strays.size();
    for (std::size_t at = oldest; at < newest.past_end; ++at)
      precedents.add(history.index_of(series.points[series.counted[at]]), newest.strays[at - oldest]);
    if (latest.is(Change::worse) && newest.chance * static_cast<double>(gated) > share_of_false_alarms)
      alarms.emplace_back(&latest, newest.strays.back());
  }
  for (const auto& [latest, stray] : alarms) {
    latest->may_be_a_spike = precedents.are_common(stray, share_of_false_alarms);
    if (latest->may_be_a_spike && latest->difference) latest->difference->outcome = Change::undecided;
  }
}

/// A count may well fall to zero, but a time or a rate that does has not been measured.
bool has_lost_its_figure(const Series& series) {
  const Metric& metric = series.metric;
  // A count that has never been zero before is more likely a time that is not named as one.
  const auto zeros = std::ranges::count(series.points, Use::unusable, &Point::use);
  return series.points.back().use == Use::unusable &&
         (!is_a_count(metric) || (zeros == 1 && metric.unit.empty()));
}

void conclude(History& history, FailOn fail_on) {
  const auto weigh = [&](Use use, std::string_view reason) {
    if (use <= std::max(history.newest_use, Use::unusable)) return;
    history.newest_use = use;
    history.newest_reason = reason;
  };
  const StoredRun& newest = history.runs.back();
  bool is_worse = false;
  bool has_the_newest = false;
  for (const Series& series : history.series) {
    if (!series.latest.is_gated) continue;
    const Point& last = series.points.back();
    weigh(has_lost_its_figure(series) ? Use::failed : last.use, last.reason);
    is_worse = is_worse || series.latest.is(Change::worse);
    has_the_newest = has_the_newest || last.run == &newest;
  }
  if (!has_the_newest) weigh(newest.use, newest.reason);
  const Verdict verdict = history.newest_use == Use::contaminated ? Verdict::contaminated
                          : history.newest_use == Use::counted    ? Verdict::clean
                                                                  : Verdict::inconclusive;
  history.exit_code = is_worse ? exit_code::regression : exit_code_of(verdict, fail_on);
}

}  // namespace

Result<History> analyse(std::span<const StoredRun> runs, const CompareOptions& options) {
  return arrange(runs, options).map([&](std::vector<Series>&& all) {
    History history{.runs = runs,
                    .series = std::move(all),
                    .threshold = options.threshold,
                    .confidence = options.confidence,
                    .simulated = std::ranges::any_of(runs, &StoredRun::simulated)};
    Causes causes{history};
    for (Series& series : history.series) find_changes(series, history, causes);
    judge_latest(history, causes);
    conclude(history, options.policy.fail_on);
    return history;
  });
}

}  // namespace gputare::history
