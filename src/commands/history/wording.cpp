#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>
#include <tuple>

#include "base/date_text.hpp"
#include "base/stats/statistics.hpp"
#include "base/text.hpp"
#include "commands/compare/figures.hpp"
#include "commands/history/output.hpp"
#include "judge/metrics/meaning.hpp"
#include "output/formats/escape.hpp"

namespace gputare::history {
namespace {

bool tells_of_a_size(std::string_view name) {
  constexpr auto words =
      std::to_array<std::string_view>({"bytes", "memory", "size", "alloc", "joules", "watts"});
  const std::string lower = lower_case(name);
  return std::ranges::any_of(words,
                             [&](std::string_view word) { return lower.find(word) != std::string::npos; });
}

/// A metric that says nothing of itself is taken for a time, as its direction is.
std::string_view adjective_for(const Metric& metric, bool rose) {
  const Meaning meaning = meaning_in(metric.unit.empty() ? metric.name : metric.unit);
  const bool is_a_time = meaning == Meaning::time || (meaning == Meaning::unknown && metric.unit.empty() &&
                                                      !tells_of_a_size(metric.name));
  if (is_a_time && metric.better == Better::lower) return rose ? "slower" : "faster";
  if (meaning == Meaning::rate && metric.better == Better::higher) return rose ? "faster" : "slower";
  return rose ? "higher" : "lower";
}

std::string_view advice_on(const Difference& difference) {
  const auto is_direct = [](const Sign& sign) {
    return sign.condition != "together" && sign.condition != "command" && sign.condition != "unit";
  };
  if (difference.cause == Cause::code)
    return difference.signs.empty() ? "the conditions were the same: look at the code" : "";
  if (difference.cause == Cause::unknown) return "";
  return std::ranges::any_of(difference.signs, is_direct)
             ? "look at the machine"
             : "look at the machine, or at code that they all use";
}

std::string gap_in(const Series& series, const Difference& difference) {
  const std::string& before = series.points[difference.previous].run->commit;
  const std::string& after = series.points[difference.first].run->commit;
  std::set<Use> uses;
  std::size_t count = 0;
  for (std::size_t at = difference.previous + 1; at < difference.first; ++at) {
    // A commit that has a run which counts need not be run again.
    const std::string& commit = series.points[at].run->commit;
    if (before != after && (commit == before || commit == after)) continue;
    uses.insert(series.points[at].use);
    ++count;
  }
  if (count == 0 || difference.shape == Shape::creep || uses.contains(Use::unusable)) return "";
  const std::string_view how = uses.size() > 1 ? "left out" : name_of(*uses.begin());
  const std::string_view verb = how == "failed" ? "" : count == 1 ? "was " : "were ";
  if (count == 1) return fmt::format("the run between them {}{}: run that again", verb, how);
  return fmt::format("the {} runs between them {}{}: run those again", count, verb, how);
}

void rank(std::vector<Ranked>& all) {
  std::ranges::sort(all, {}, [](const Ranked& each) {
    const Change outcome = each.difference->outcome;
    return std::tuple{outcome != Change::worse, outcome == Change::better,
                      -std::abs(std::log(each.difference->ratio)), each.series, each.difference};
  });
}

std::string with_remarks(const std::string& text, const std::string& remarks) {
  return remarks.empty() ? text : text + "; " + remarks;
}

/// " in 3 of 56 series". It is empty where there is only one.
std::string some_of(std::size_t some, std::size_t all) {
  if (all == 1) return "";
  return some == all ? fmt::format(" in all {} series", all) : fmt::format(" in {} of {} series", some, all);
}

}  // namespace

std::string date_of(const StoredRun& run) {
  return run.is_dated() ? utc_text(run.time.value_or(0s)).substr(0, 16) : "";
}

std::string name_of_run(const StoredRun& run) {
  if (run.commit.empty()) {
    const std::string date = date_of(run);
    return !date.empty() ? date : run.time ? fmt::format("time {}", run.time->count()) : run.file;
  }
  constexpr std::size_t short_hash = 7;
  const bool is_a_hash =
      run.commit.size() >= 32 && run.commit.find_first_not_of("0123456789abcdef") == std::string::npos;
  return (is_a_hash ? run.commit.substr(0, short_hash) : output::shortened(run.commit, 60)) +
         (run.dirty ? "-dirty" : "");
}

std::string size_of(const Series& series, const Difference& difference) {
  const auto percent_of = [](double share) {
    return std::abs(share) < 1e4 ? fmt::format("{:.1f}", share * 100) : fmt::format("{:.1e}", share * 100);
  };
  const bool rose = difference.ratio >= 1;
  const auto size = [&](double ratio) { return percent_of(rose ? ratio - 1 : 1 - ratio); };
  std::string text = fmt::format("{}% {}", size(difference.ratio), adjective_for(series.metric, rose));
  if (const auto& interval = difference.interval)
    text += fmt::format(" ({} to {}%)", size(rose ? interval->low : interval->high),
                        size(rose ? interval->high : interval->low));
  return text;
}

std::string place_of(const Series& series, const Difference& change) {
  const StoredRun& before = *series.points[change.previous].run;
  const StoredRun& after = *series.points[change.shape == Shape::creep ? change.last : change.first].run;
  std::string from = name_of_run(before);
  std::string to = name_of_run(after);
  if (from == to && before.time && after.time) {
    from = date_of(before);
    to = fmt::format("{}, at {}", date_of(after), to);
  }
  if (change.shape == Shape::step) return fmt::format("between {} and {}", from, to);
  return fmt::format("in a creep over {}, from {} to {}", counted(change.last - change.previous, "run"), from,
                     to);
}

std::string remarks_on(const Series& series, const Difference& difference) {
  std::vector<std::string> remarks;
  if (std::string gap = gap_in(series, difference); !gap.empty()) remarks.push_back(std::move(gap));
  std::vector<std::string> signs;
  signs.reserve(difference.signs.size());
  for (const Sign& sign : difference.signs) signs.push_back(sign.message);
  const std::string_view advice = advice_on(difference);
  if (!signs.empty() || !advice.empty())
    remarks.push_back(
        fmt::format("{}{}{}", join(signs, ", and "), signs.empty() || advice.empty() ? "" : ": ", advice));
  return join(remarks, "; ");
}

std::string describe(const Series& series, const Difference& change) {
  return with_remarks(size_of(series, change) + ' ' + place_of(series, change), remarks_on(series, change));
}

std::string describe_left_out(Use use, std::string_view reason) {
  return fmt::format("{}{}{}", name_of(use), reason.empty() ? "" : ": ", reason);
}

std::string describe_latest(const Series& series) {
  const Point& point = series.points.back();
  const Latest& latest = series.latest;
  if (point.use != Use::counted) return describe_left_out(point.use, point.reason);
  if (!latest.difference) return "no earlier run counts";
  const Difference& difference = *latest.difference;
  if (std::isinf(difference.ratio))
    return fmt::format("{:.6g}, after 0 in the {} before", point.value.value_or(0),
                       counted(latest.past_runs, "run"));
  const std::string size = size_of(series, difference);
  if (!difference.interval) return size + ", but it takes 3 earlier runs to tell the noise";
  std::string text = fmt::format("{} than the {} before", size, counted(latest.past_runs, "run"));
  if (latest.may_be_a_spike)
    return text + "; this history often has such a spike, so the next runs must tell";
  if (!latest.is(Change::worse) && !latest.is(Change::better)) return text;
  const bool has_more_to_say =
      difference.first != difference.last || difference.previous + 1 != difference.first;
  if (has_more_to_say) text += ", since a change " + place_of(series, difference);
  if (latest.further_step) text += " and another " + place_of(series, *latest.further_step);
  return with_remarks(text, remarks_on(series, difference));
}

Answer answer_of(const History& history) {
  const auto count = [&](const auto& holds) {
    return static_cast<std::size_t>(std::ranges::count_if(
        history.series, [&](const Series& series) { return series.latest.is_gated && holds(series); }));
  };
  const std::size_t all = count([](const Series& /*any*/) { return true; });
  const std::size_t worse = count([](const Series& series) { return series.latest.is(Change::worse); });
  const std::size_t spoiled =
      count([](const Series& series) { return series.points.back().use != Use::counted; });
  const std::size_t judged = count([](const Series& series) { return series.latest.is_judged(); });
  const std::string newest = fmt::format("the newest run, {},", name_of_run(history.runs.back()));
  if (worse > 0)
    return {"worse", Tone::bad,
            fmt::format("{} is worse than its recent past{}", newest, some_of(worse, all))};
  if (history.newest_use != Use::counted)
    return {std::string{name_of(history.newest_use)},
            history.newest_use == Use::contaminated ? Tone::bad : Tone::doubtful,
            fmt::format("{} is left out{}{}{}", newest, spoiled < all ? some_of(spoiled, all) : "",
                        history.newest_reason.empty() ? "" : ": ", history.newest_reason)};
  if (all == 0) return {"not judged", Tone::doubtful, newest + " has none of these metrics"};
  if (judged == 0)
    return {"not judged", Tone::doubtful, newest + " has too short a past, since it takes 3 runs that count"};
  const std::size_t open = count([](const Series& series) {
    return series.latest.is(Change::undecided) && series.latest.difference->interval;
  });
  std::string sentence = newest + " is no worse than its recent past";
  if (open > 0) sentence += ", but the noise could hide a small change" + some_of(open, all);
  if (judged < all) sentence += "; its past is too short" + some_of(all - judged, all);
  return {"no worse", Tone::good, sentence};
}

std::string scope_of(const History& history) {
  const auto day = [](const StoredRun& run) { return date_of(run).substr(0, 10); };
  const std::string first = day(history.runs.front());
  const std::string last = day(history.runs.back());
  const std::string days = first.empty()   ? ""
                           : first == last ? " on " + first
                                           : fmt::format(" from {} to {}", first, last);
  return fmt::format("{}{}; {} series; threshold {:.6g}%", counted(history.runs.size(), "run"), days,
                     history.series.size(), history.threshold.value * 100);
}

std::vector<Ranked> changes_worst_first(const History& history) {
  std::vector<Ranked> all;
  for (const Series& series : history.series)
    for (const Difference& change : series.changes) all.push_back({&series, &change});
  rank(all);
  return all;
}

std::vector<Ranked> latest_worst_first(const History& history) {
  std::vector<Ranked> all;
  for (const Series& series : history.series)
    if (const Latest& latest = series.latest; latest.is_gated && latest.difference && latest.is_news())
      all.push_back({&series, &*latest.difference});
  rank(all);
  return all;
}

std::vector<LeftOut> left_out_runs(const History& history) {
  struct Tally {
    std::size_t points = 0;
    std::vector<std::string> metrics;
    Use use = Use::counted;
    std::string_view reason;
  };
  std::vector<Tally> tallies(history.runs.size());
  for (const Series& series : history.series)
    for (const Point& point : series.points) {
      Tally& tally = tallies[history.index_of(point)];
      ++tally.points;
      if (point.use != Use::counted) tally.metrics.push_back(series.metric.name);
      if (point.use > tally.use) std::tie(tally.use, tally.reason) = std::tie(point.use, point.reason);
    }
  std::vector<LeftOut> all;
  for (std::size_t at = tallies.size(); at-- > 0;) {
    const Tally& tally = tallies[at];
    const StoredRun& run = history.runs[at];
    if (tally.points == 0 && run.use != Use::counted)
      all.push_back({&run, describe_left_out(run.use, run.reason)});
    if (tally.metrics.empty()) continue;
    const std::string some =
        tally.metrics.size() < tally.points ? comparing::list_of(tally.metrics) + ": " : "";
    all.push_back({&run, some + describe_left_out(tally.use, tally.reason)});
  }
  return all;
}

std::string sparkline_of(const Series& series, const Difference& difference, Glyphs glyphs) {
  const std::size_t size = series.points.size();
  const std::size_t length = std::min(size, std::max(spark_width, difference.last + 1 - difference.previous));
  const std::size_t middle = (difference.previous + difference.last + 2) / 2;
  const std::size_t begin = std::min(middle - std::min(middle, length / 2), size - length);
  const std::size_t width = std::min(length, spark_width);

  std::vector<std::optional<double>> columns;
  double low = HUGE_VAL;
  double high = -HUGE_VAL;
  for (std::size_t column = 0; column < width; ++column) {
    std::vector<double> logs;
    for (std::size_t at = begin + column * length / width; at < begin + (column + 1) * length / width; ++at)
      if (const Point& point = series.points[at]; point.use == Use::counted && point.value)
        logs.push_back(std::log(*point.value));
    const auto& shown = columns.emplace_back(logs.empty() ? std::nullopt : std::optional{median_of(logs)});
    low = std::min(low, shown.value_or(low));
    high = std::max(high, shown.value_or(high));
  }
  // A spike would flatten the change that the line is there to show.
  const double reach = 1.5 * std::abs(std::log(difference.ratio));
  if (const auto& before = series.points[difference.previous].value; before && *before > 0) {
    low = std::max(low, std::log(*before) - reach);
    high = std::min(high, std::log(*before) + reach);
  }
  std::string text;
  for (const auto& column : columns)
    text += column ? spark_glyph(high > low ? (*column - low) / (high - low) + 0.05 : 0, glyphs) : "x";
  return text;
}

}  // namespace gputare::history
