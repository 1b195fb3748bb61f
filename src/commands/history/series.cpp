// Sorts the figures of the runs into series.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <unordered_map>

#include "base/text.hpp"
#include "commands/compare/figures.hpp"
#include "commands/history/history.hpp"
#include "judge/metrics/meaning.hpp"
#include "judge/metrics/result_files.hpp"

namespace gputare::history {
namespace {

bool has_a_value(const StoredRun& run) {
  return std::ranges::any_of(run.figures, [](const Figure& figure) { return figure.value.has_value(); });
}

/// Where each commit is run on several models, a run that got no GPUs was meant for the model that the commit
/// before has and this one lacks.
const StoredRun* model_that_is_missing(std::span<const StoredRun> runs, std::size_t place) {
  const StoredRun& run = runs[place];
  const auto is_of_another_commit = [&](const StoredRun& each) { return each.commit != run.commit; };
  const auto before =
      std::find_if(runs.rend() - static_cast<std::ptrdiff_t>(place), runs.rend(), is_of_another_commit);
  const std::span own{before.base(), std::ranges::find_if(runs.subspan(place), is_of_another_commit)};
  for (auto each = before; each != runs.rend() && each->commit == before->commit; ++each) {
    const auto stands_for_it = [&](const StoredRun& other) {
      return other.setup == each->setup && has_a_value(other);
    };
    if (run.may_repeat(*each) && has_a_value(*each) &&
        each->circumstances.command == run.circumstances.command && std::ranges::none_of(own, stands_for_it))
      return &*each;
  }
  return nullptr;
}

/// The run whose figures a run without any should have had: the last one like it, or else the next.
const StoredRun* model_for(std::span<const StoredRun> runs, std::size_t place) {
  constexpr std::size_t furthest = 200;
  const StoredRun& run = runs[place];
  const StoredRun* found = run.setup.model.empty() ? model_that_is_missing(runs, place) : nullptr;
  if (found != nullptr) return found;
  for (std::size_t back = 1; back <= std::min(place, furthest); ++back) {
    const std::size_t at = place - back;
    if (!run.may_repeat(runs[at]) || !has_a_value(runs[at])) continue;
    if (runs[at].circumstances.command == run.circumstances.command) return &runs[at];
    if (found == nullptr) found = &runs[at];
  }
  for (std::size_t at = place + 1; found == nullptr && at < std::min(runs.size(), place + furthest); ++at)
    if (run.may_repeat(runs[at]) && has_a_value(runs[at])) found = &runs[at];
  return found;
}

class Arranger {
 public:
  explicit Arranger(std::span<const std::string> picked) : picked_(picked) {}

  void add(const StoredRun& run) {
    auto& [setup, places] = *places_.try_emplace(run.setup).first;
    for (const Figure& figure : run.figures)
      add(places, run.setup, *figure.kind, {&run, figure.value, figure.use, figure.reason, figure.clock});
  }

  /// Leaves a run that gave no figure out of each series that `model` is in.
  void add_gap(const StoredRun& run, const StoredRun& model) {
    const Figure whole{.use = run.use};
    const Figure& first = run.figures.empty() ? whole : run.figures.front();
    if (first.use == Use::counted) return;
    const std::string_view reason = run.figures.empty() ? run.reason : run.figures.front().reason;
    for (const Figure& figure : model.figures)
      add(places_[model.setup], model.setup, *figure.kind, {&run, std::nullopt, first.use, reason});
  }

  std::vector<Series> finish() && {
    for (std::size_t at = 0; at < series_.size(); ++at) convert(series_[at], kinds_[at]);
    // A metric that is never above zero is a count of errors or the like, and one without a value is an
    // error.
    std::erase_if(series_, [](const Series& series) {
      return std::ranges::none_of(series.points, [](const Point& point) { return point.value > 0; });
    });
    return std::move(series_);
  }

 private:
  /// The place of each metric's series, or none for a metric that is not picked.
  using Places = std::unordered_map<std::string_view, std::optional<std::size_t>>;

  void add(Places& places, const Setup& setup, const Metric& kind, const Point& point) {
    const auto [known, is_new] = places.try_emplace(kind.name);
    const auto picks_it = [&](const std::string& group) { return comparing::is_under(group, kind.name); };
    if (is_new && (picked_.empty() || std::ranges::any_of(picked_, picks_it))) {
      known->second = series_.size();
      series_.push_back({.metric = kind, .setup = &setup});
      kinds_.emplace_back();
    }
    const std::optional<std::size_t> place = known->second;
    if (!place) return;
    std::vector<Point>& points = series_[*place].points;
    // Some tools give a name twice in a run, and only the first can be followed.
    if (!points.empty() && points.back().run == point.run) return;
    points.push_back(point);
    kinds_[*place].push_back(&kind);
  }

  static std::optional<double> in_unit(double value, const std::string& own, const std::string& unit) {
    return own == unit || own.empty() || unit.empty() ? value : rescaled(value, own, unit);
  }

  /// The newest run that has a value decides the unit and the direction. If its unit cannot be converted to
  /// that of the run before, it would pass for lack of a past, so it is left out until a second run has that
  /// unit too.
  static void choose_kind(Series& series, std::span<const Metric* const> kinds) {
    std::optional<std::size_t> newest;
    for (std::size_t at = kinds.size(); at-- > 0;) {
      if (!series.points[at].value) continue;
      if (newest && in_unit(1, kinds[at]->unit, kinds[*newest]->unit)) return;
      series.metric = *kinds[at];
      if (!newest) {
        newest = at;
        continue;
      }
      if (Point& point = series.points[*newest]; point.use == Use::counted) {
        point.use = Use::inconclusive;
        point.reason = "its unit cannot be converted to that of the earlier runs";
      }
      return;
    }
  }

  static void convert(Series& series, std::span<const Metric* const> kinds) {
    choose_kind(series, kinds);
    for (std::size_t at = 0; at < kinds.size(); ++at) {
      Point& point = series.points[at];
      point.own_unit = kinds[at]->unit;
      if (point.value) point.value = in_unit(*point.value, kinds[at]->unit, series.metric.unit);
      if (point.use != Use::counted) continue;
      if (point.value && *point.value > 0 && std::isfinite(*point.value)) {
        series.counted.push_back(at);
        series.logs.push_back(std::log(*point.value));
      } else {
        point.use = Use::unusable;
        point.reason =
            point.value ? "a ratio needs a figure above zero" : "its unit is not that of the later runs";
      }
    }
  }

  std::span<const std::string> picked_;
  std::map<Setup, Places> places_;
  std::vector<Series> series_;
  /// The kind of each point of each series.
  std::vector<std::vector<const Metric*>> kinds_;
};

/// Names each series by its metric, and by the parts of its setup that are not the same for all of that name.
void give_titles(std::vector<Series>& all) {
  std::map<std::string_view, std::vector<Series*>> by_name;
  for (Series& series : all) by_name[series.metric.name].push_back(&series);
  for (const auto& [name, namesakes] : by_name) {
    std::map<std::string, std::size_t> uses;
    const auto parts_of = [](const Setup& setup) {
      std::vector parts{setup.model, setup.settings.empty() ? "no settings" : setup.settings};
      for (const auto& [key, value] : setup.labels) parts.push_back(fmt::format("{}={}", key, value));
      return parts;
    };
    for (const Series* const series : namesakes)
      for (const std::string& part : parts_of(*series->setup)) ++uses[part];
    for (Series* const series : namesakes) {
      auto parts = parts_of(*series->setup);
      std::erase_if(parts, [&, count = namesakes.size()](const std::string& part) {
        return part.empty() || uses[part] == count;
      });
      series->title = parts.empty() ? std::string{name} : fmt::format("{} [{}]", name, join(parts, ", "));
    }
  }
}

Result<> direct(std::vector<Series>& all, const CompareOptions& options) {
  std::vector<Metric> metrics;
  metrics.reserve(all.size());
  for (const Series& series : all) metrics.push_back(series.metric);
  const auto unused = apply_directions(metrics, options.metrics.directions);
  for (std::size_t at = 0; at < all.size(); ++at) all[at].metric = std::move(metrics[at]);
  // A config file may be meant for other runs too, and with --metric a direction may be for another metric.
  for (const auto& [flag, value] : options.typed.flags)
    if (flag.ends_with("-is-better") && options.compared.empty() &&
        std::ranges::count(unused, trim(value), &Direction::name) > 0)
      return fail(fmt::format("--{} {} names no metric", flag, value));
  return {};
}

}  // namespace

Result<std::vector<Series>> arrange(std::span<const StoredRun> runs, const CompareOptions& options) {
  Arranger arranger{options.compared};
  for (std::size_t at = 0; at < runs.size(); ++at) {
    if (has_a_value(runs[at])) {
      arranger.add(runs[at]);
    } else if (const StoredRun* const model = model_for(runs, at)) {
      arranger.add_gap(runs[at], *model);
    }
  }
  std::vector<Series> all = std::move(arranger).finish();
  for (const std::string& name : options.compared)
    if (std::ranges::none_of(
            all, [&](const Series& series) { return comparing::is_under(name, series.metric.name); }))
      return fail(fmt::format("--metric {} names no metric of these runs", name),
                  "without --metric, --json lists them all");
  give_titles(all);
  return direct(all, options).map([&] { return std::move(all); });
}

}  // namespace gputare::history
