#include "commands/compare/measures.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <span>

#include "base/text.hpp"
#include "judge/metrics/meaning.hpp"
#include "judge/verdict/unfinished_work.hpp"

namespace gputare::comparing {
namespace {

constexpr std::size_t most_metrics_named = 12;

Figure time_of(const Summary& run) {
  Figure time{.name = std::string{wall_time}, .unit = "s"};
  if (run.duration) {
    time.value = run.duration->count();
  } else if (!run.findings.empty()) {
    time.error = {run.findings.front().message, run.findings.front().next_step};
  }
  return time;
}

Result<double> usable_value(const Figure& figure, const Summary& run) {
  if (figure.value > 0) return *figure.value;
  const auto what =
      fmt::format("{} of {} ({})", figure.name == wall_time ? "the time" : "the metric " + figure.name,
                  command_text(run.command), run.record);
  if (!figure.value) {
    const Error cause =
        figure.error.value_or(Error{"the run has none of that name", "give every run the same --metric"});
    return fail(fmt::format("{} is missing: {}", what, cause.what), cause.next_step);
  }
  return fail(fmt::format("{} is {}, and a ratio needs figures above zero", what, *figure.value),
              "choose a metric that is a time, a rate or a size, or print this one with more digits");
}

/// The benchmark gave a number for it, but one that measures nothing.
bool is_void(const Figure& figure) {
  return !figure.value && (figure.flaw == Flaw::no_time || (figure.flaw && figure.completed_requests));
}

std::string list_of(std::span<const std::string> names) {
  const std::size_t told = std::min(names.size(), most_metrics_named);
  return join(names.first(told), ", ") +
         (told < names.size() ? fmt::format(" and {} more", names.size() - told) : "");
}

bool is_named_by(const MetricSpec& metric, const std::string& name) {
  return metric.name.empty() || name == metric.name || name.starts_with(metric.name + '/');
}

std::vector<Figure> figures_to_compare(const Summary& first, std::span<const MetricSpec> wanted) {
  std::vector<Figure> figures = first.figures;
  std::erase_if(figures, [&](const Figure& figure) {
    return !wanted.empty() && std::ranges::none_of(wanted, [&](const MetricSpec& metric) {
      return is_named_by(metric, figure.name);
    });
  });
  for (const MetricSpec& metric : wanted)
    if (std::ranges::none_of(figures, [&](const Figure& figure) { return is_named_by(metric, figure.name); }))
      figures.push_back(
          metric.name == wall_time
              ? time_of(first)
              : Figure{.name = metric.name.empty() ? metric.file.value_or("").native() : metric.name});
  if (figures.empty()) figures.push_back(time_of(first));
  return figures;
}

/// A measure while the runs are added to it.
struct Gathered {
  Measure measure;
  /// Why the first run in which it is void has no figure.
  std::optional<Error> gap;
  bool is_always_zero = true;
};

// A flag is easily left off an older run, and would otherwise turn the answer round.
Result<> take_direction(Measure& measure, const Figure& figure) {
  if (figure.grounds == measure.grounds && figure.better != measure.better)
    return fail(fmt::format("the runs disagree on whether more of the metric {} is better", measure.name),
                "say which, with --higher-is-better or --lower-is-better");
  if (figure.grounds > measure.grounds) {
    measure.better = figure.better;
    measure.grounds = figure.grounds;
  }
  return {};
}

Result<> add_run(std::vector<Gathered>& all, std::size_t side, const Summary& run) {
  const Figure time = time_of(run);
  std::map<std::string_view, const Figure*> by_name{{wall_time, &time}};
  for (const Figure& figure : run.figures) by_name[figure.name] = &figure;
  for (auto& [measure, gap, is_always_zero] : all) {
    const auto found = by_name.find(measure.name);
    const Figure missing{.name = measure.name};
    const Figure& figure = found != by_name.end() ? *found->second : missing;
    const auto value = usable_value(figure, run);
    if (!value && !is_void(figure)) return fail(value.error());
    is_always_zero = is_always_zero && was_a_time_of_zero(figure);
    if (!value && !gap) gap = value.error();
    if (!value) continue;
    if (auto agreed = take_direction(measure, figure); !agreed) return agreed;
    if (left_work_undone(figure) && !accepts_unfinished_work(run)) measure.unfinished_sides.insert(side);
    measure.figures[side].push_back(*value);
  }
  return {};
}

// A server that does not stream has no time between tokens, and its other figures still count.
Result<> keep_whole_measures(Comparison& comparison, std::vector<Gathered> all) {
  std::vector<std::string> zeros;
  for (auto& [measure, gap, is_always_zero] : all) {
    if (!gap) {
      comparison.measures.push_back(std::move(measure));
    } else if (is_always_zero) {
      zeros.push_back(measure.name);
    } else if (!comparison.lost_metric) {
      comparison.lost_metric = gap;
    }
  }
  if (zeros.size() == all.size()) return fail(all.front().gap.value_or(Error{}));
  if (!zeros.empty())
    comparison.notes.push_back({"not compared, as a time of zero is no figure: " + list_of(zeros)});
  return {};
}

// A change that adds a case to a benchmark is no regression.
void note_new_metrics(Comparison& comparison, const Side& side, const Summary& first) {
  std::set<std::string> known;
  for (const Figure& figure : first.figures) known.insert(figure.name);
  std::vector<std::string> added;
  for (const Figure& figure : comparison.trials[side.counted.front()].summary.figures)
    if (!known.contains(figure.name)) added.push_back(figure.name);
  if (!added.empty())
    comparison.notes.push_back(
        {fmt::format("not compared, as {} has them and A does not: {}", side.name, list_of(added))});
}

}  // namespace

Result<> check_figures(const Summary& run) {
  const auto figures = figures_to_compare(run, {});
  const bool has_no_time = std::ranges::count(figures, Flaw::no_time, &Figure::flaw) == std::ssize(figures);
  for (const Figure& figure : figures)
    if (const auto value = usable_value(figure, run); !value && (has_no_time || !is_void(figure)))
      return fail(value.error());
  return {};
}

std::optional<double> figure_in(const Summary& run, std::string_view name) {
  const auto found = std::ranges::find(run.figures, name, &Figure::name);
  if (found != run.figures.end()) return found->value;
  return name == wall_time ? time_of(run).value : std::nullopt;
}

Result<> gather_measures(Comparison& comparison, std::span<const MetricSpec> wanted) {
  const auto& sides = comparison.sides;
  const Summary& first = comparison.trials[sides.front().counted.front()].summary;
  std::vector<Gathered> measures;
  for (const Figure& figure : figures_to_compare(first, wanted))
    measures.push_back({{figure.name, figure.unit, figure.better,
                         std::vector<std::vector<double>>(sides.size()), figure.grounds}});
  for (std::size_t side = 0; side < sides.size(); ++side) {
    for (const std::size_t trial : sides[side].counted)
      if (auto added = add_run(measures, side, comparison.trials[trial].summary); !added) return added;
    note_new_metrics(comparison, sides[side], first);
  }
  return keep_whole_measures(comparison, std::move(measures));
}

}  // namespace gputare::comparing
