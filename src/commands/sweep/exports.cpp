// A sweep as JSON, CSV, JUnit and a page.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <span>

#include "commands/sweep/output.hpp"
#include "output/formats/csv.hpp"
#include "output/json.hpp"

namespace gputare::sweep {
namespace {

using namespace output;

/// Adds the members KEY_UNIT, KEY_low_UNIT and KEY_high_UNIT.
void add_estimate(Json& object, const std::string& key, const std::string& unit,
                  const std::optional<Estimate>& estimate) {
  const auto interval = estimate ? estimate->interval() : std::nullopt;
  object.add(key + unit, estimate ? Json(estimate->mean) : Json{});
  object.add(key + "_low" + unit, interval ? Json(interval->low) : Json{});
  object.add(key + "_high" + unit, interval ? Json(interval->high) : Json{});
}

const char* setting_key(Axis axis) { return axis == Axis::clock ? "lock_mhz" : "power_limit_watts"; }

Json setting_json(const Study& study, std::optional<std::size_t> point) {
  const auto setting = point ? study.points[*point].setting : std::nullopt;
  return setting ? number(*setting) : Json{};
}

Json point_json(const Study& study, const SweepPoint& point) {
  const auto record_of = [](const PointRun& trial) { return trial.record; };
  Json json{{setting_key(study.axis), point.setting ? number(*point.setting) : Json{}},
            {"clock_mhz", number_or_null(point.clock, 1)},
            {"held", point.hold == ClockStatus::unverified ? Json{} : Json(point.hold == ClockStatus::held)},
            {"limited_by", point.limiter == Limiter::none ? Json{} : Json(name_of(point.limiter))},
            {"runs", point.trials.size()}};
  add_estimate(json, "time", "_seconds", point.time);
  add_estimate(json, "power", "_watts", point.power);
  add_estimate(json, "energy", "_joules", point.energy);
  json.add("temperature_peak_celsius", number_or_null(point.temperature, 1));
  Json metrics = Json::object();
  for (const StudiedMetric& metric : study.metrics) {
    Json estimate = Json::object();
    add_estimate(estimate, "mean", "", point.metric(metric.name));
    metrics.add(metric.name, estimate);
  }
  json.add("metrics", metrics);
  json.add("records", array_of(point.trials, record_of));
  json.add("disturbed_records", array_of(point.disturbed, record_of));
  return json;
}

Json scaling_json(const std::optional<Scaling>& fit) {
  if (!fit) return nullptr;
  return {{"at_mhz", number(fit->at.value, 0)},
          {"share_ratio", number(fit->share)},
          {"share_low_ratio", number(fit->share_low)},
          {"share_high_ratio", number(fit->share_high)}};
}

Json time_scaling_json(const std::optional<Scaling>& fit) {
  Json json = scaling_json(fit);
  if (fit) json.add({{"fixed_seconds", number(fit->fixed)}, {"scaled_seconds", number(fit->scaled)}});
  return json;
}

Json least_energy_json(const Study& study) {
  const auto& least = study.least_energy;
  if (!least) return nullptr;
  return {{setting_key(study.axis), setting_json(study, least->point)},
          {"energy_joules", study.points[least->point].energy->mean},
          {"at_edge", least->at_edge},
          {"ties", array_of(least->ties, [&](std::size_t point) { return setting_json(study, point); })}};
}

using output::csv_number, output::TestCase, output::TestResult;

std::vector<std::string> csv_heading(const Study& study) {
  std::vector<std::string> cells{study.axis == Axis::clock ? "lock_mhz" : "power_limit_watts", "clock_mhz",
                                 "held", "limited_by", "runs"};
  const auto add = [&](const std::string& name, const char* unit) {
    for (const char* part : {"", "_low", "_high"}) cells.push_back(output::csv_text(name + part + unit));
  };
  add("time", "_seconds");
  add("power", "_watts");
  add("energy", "_joules");
  for (const StudiedMetric& metric : study.metrics) add(metric.name, "");
  return cells;
}

std::vector<std::string> csv_cells(const Study& study, const SweepPoint& point) {
  const char* const held = point.hold == ClockStatus::held ? "true" : "false";
  std::vector<std::string> cells{csv_number(point.setting), point.clock ? csv_number(point.clock->value) : "",
                                 point.hold == ClockStatus::unverified ? "" : held,
                                 point.limiter == Limiter::none ? "" : std::string{name_of(point.limiter)},
                                 std::to_string(point.trials.size())};
  const auto add = [&](const std::optional<Estimate>& estimate) {
    cells.push_back(estimate ? csv_number(estimate->mean) : "");
    const auto interval = estimate ? estimate->interval() : std::nullopt;
    cells.push_back(interval ? csv_number(interval->low) : "");
    cells.push_back(interval ? csv_number(interval->high) : "");
  };
  for (const auto& estimate : {point.time, point.power, point.energy}) add(estimate);
  for (const StudiedMetric& metric : study.metrics) add(point.metric(metric.name));
  return cells;
}

TestCase case_of_point(const Study& study, const SweepPoint& point) {
  TestCase test{"gputare.sweep", setting_text(point.setting, study.axis)};
  for (const PointRun& trial : point.trials) {
    test.time += trial.time.value_or(0s);
    test.output_lines.push_back(describe_trial(trial, study.axis));
  }
  if (point.trials.empty()) {
    test.result = TestResult::skipped;
    test.reason = {"every run was disturbed: " + point.disturbed.back().objection};
  }
  return test;
}

// Only this case can fail, and it does just when the exit code is not 0. A clock that sags is a result and no
// failure.
TestCase case_of_the_whole(const Study& study) {
  TestCase test{"gputare.sweep", "verdict"};
  for (const auto& paragraphs : {answers(study), caveats(study)})
    for (const auto& paragraph : paragraphs) test.output_lines.push_back(paragraph.text);
  if (study.failure) {
    test.result = TestResult::error;
    test.reason = study.failure->error;
  } else if (!study.objections.empty()) {
    test.result = study.exit_code == exit_code::ok ? TestResult::skipped : TestResult::failure;
    test.reason = study.objections.front();
  }
  return test;
}

using output::Plot;
using Reader = std::function<std::optional<Estimate>(const SweepPoint&)>;

constexpr std::size_t most_metrics_plotted = 24;
constexpr int curve_pieces = 48;

/// A clock is drawn where it ran, not where it was locked.
std::optional<double> place_of(const Study& study, const SweepPoint& point) {
  return study.axis == Axis::clock && point.clock ? point.clock->value : point.setting;
}

Plot plot_of(const Study& study, const std::string& title, const std::string& unit, const Reader& read) {
  const bool of_clocks = study.axis == Axis::clock;
  Plot plot{.title = title,
            .x = {of_clocks ? "Clock that it ran at (MHz)" : "Power limit (W)"},
            .y = {.label = unit.empty() ? title : fmt::format("{} ({})", title, unit)}};
  Plot::Series means{"Mean", {}, Plot::Look::joined_points};
  for (const SweepPoint& point : study.points) {
    const auto x = place_of(study, point);
    const auto y = read(point);
    if (!x || !y) continue;
    auto& drawn = means.points.emplace_back(
        Plot::Point{.x = *x, .y = y->mean, .label = setting_text(point.setting, study.axis)});
    if (const auto interval = y->interval()) drawn.y_interval = {interval->low, interval->high};
    if (point.hold != ClockStatus::sagged) continue;
    drawn.label += " did not hold";
    drawn.tone = Tone::doubtful;
  }
  std::ranges::sort(means.points, {}, &Plot::Point::x);
  plot.series.push_back(std::move(means));
  return plot;
}

Plot with_curve(Plot plot, const Study& study, const std::optional<Scaling>& fit, Better better) {
  auto& means = plot.series.front();
  if (!fit || study.axis != Axis::clock || means.points.empty()) return plot;
  means.look = Plot::Look::points;
  Plot::Series curve{"Fit", {}, Plot::Look::line};
  for (int piece = 0; piece <= curve_pieces; ++piece) {
    const double clock =
        std::lerp(means.points.front().x, means.points.back().x, piece / double{curve_pieces});
    const double cost = fit->cost_at(Megahertz{clock});
    curve.points.push_back({clock, better == Better::higher ? 1 / cost : cost});
  }
  plot.series.push_back(std::move(curve));
  return plot;
}

std::vector<Plot> plots_of(const Study& study) {
  std::vector<Plot> plots{
      with_curve(plot_of(study, "Time", "s", &SweepPoint::time), study, study.time_scaling, Better::lower),
      plot_of(study, "Energy", "J", &SweepPoint::energy), plot_of(study, "Power", "W", &SweepPoint::power)};
  if (const auto& least = study.least_energy)
    if (const auto x = place_of(study, study.points[least->point]))
      plots[1].lines.push_back({Plot::On::x, *x, "least"});
  if (study.axis == Axis::power_limit)
    plots.push_back(plot_of(study, "Clock", "MHz", [](const SweepPoint& point) {
      return point.clock ? std::optional{Estimate{point.clock->value}} : std::nullopt;
    }));
  for (const auto& metric :
       std::span{study.metrics}.first(std::min(study.metrics.size(), most_metrics_plotted))) {
    const auto read = [&](const SweepPoint& point) { return point.metric(metric.name); };
    plots.push_back(
        with_curve(plot_of(study, metric.name, metric.unit, read), study, metric.scaling, metric.better));
  }
  std::erase_if(plots, [](const Plot& plot) { return plot.series.front().points.size() < 2; });
  return plots;
}

std::string headline_of(const Study& study) {
  if (study.failure) return "The sweep was cut short";
  if (study.verdict != Verdict::clean)
    return fmt::format("The sweep is {}", name_of(study.verdict.value_or(Verdict::inconclusive)));
  if (study.search && study.highest_held)
    return "It holds " + setting_text(study.points[*study.highest_held].setting, study.axis);
  if (!study.time_scaling) return "The sweep is clean";
  return fmt::format("{}% of the time scales with the clock", std::lround(100 * study.time_scaling->share));
}

}  // namespace

std::string study_json(const Study& study) {
  const auto metric_json = [&](const StudiedMetric& metric) -> Json {
    return {{"name", metric.name},
            {"unit", or_null(metric.unit)},
            {"better", name_of(metric.better)},
            {"scaling", scaling_json(metric.scaling)},
            {"best_per_watt", setting_json(study, metric.best_per_watt)}};
  };
  const auto& failure = study.failure;
  return document(
      {{"outcome", name_of(failure ? failure->outcome : Outcome::judged)},
       {"exit_code", study.exit_code},
       {"verdict", or_null(study.verdict)},
       {"error", failure ? or_null(std::optional{failure->error}) : Json{}},
       {"objections",
        array_of(study.objections, [](const Error& why) { return or_null(std::optional{why}); })},
       {"simulated", study.simulated},
       {"folder", or_null(study.folder)},
       {"command", study.command},
       {"gpus", array_of(study.gpus, [](const GpuSummary& gpu) { return gpu.info.uuid; })},
       {"swept", study.folder.empty() ? Json{} : Json(name_of(study.axis))},
       {"confidence_ratio", number(study.confidence.value)},
       {"points", array_of(study.points, [&](const SweepPoint& point) { return point_json(study, point); })},
       {"scaling", time_scaling_json(study.time_scaling)},
       {"scaling_assumes_locks", study.assumes_locks},
       {"metrics", array_of(study.metrics, metric_json)},
       {"least_energy", least_energy_json(study)},
       {"highest_held_mhz", setting_json(study, study.highest_held)},
       {"flag", or_null(flag_to_use(study))}});
}

std::string study_csv(const Study& study) {
  std::string text = output::csv_row(csv_heading(study));
  for (const SweepPoint& point : study.points) text += output::csv_row(csv_cells(study, point));
  return text;
}

output::TestReport study_junit(const Study& study) {
  output::TestSuite suite{
      "gputare sweep",
      {{"command", command_text(study.command)}, {"simulated", fmt::to_string(study.simulated)}},
      {case_of_the_whole(study)}};
  Seconds time{0};
  for (const SweepPoint& point : study.points)
    time += suite.cases.emplace_back(case_of_point(study, point)).time;
  return {"gputare sweep", time, {suite}};
}

output::Document study_document(const Study& study) {
  output::Document document{.title = "gputare sweep",
                            .headline = headline_of(study),
                            .tone = tone_of(study),
                            .explanation = fmt::format("{}, with {:g}% confidence intervals.",
                                                       extent_text(study), 100 * study.confidence.value),
                            .simulated = study.simulated};
  auto& blocks = document.blocks;
  if (const auto& failure = study.failure)
    blocks.emplace_back(output::Paragraph{failure->error.what, Tone::bad, failure->error.next_step});
  for (const auto& paragraphs : {caveats(study), answers(study)})
    for (const auto& [text, tone, next_step] : paragraphs)
      blocks.emplace_back(output::Paragraph{output::capitalized(text) + '.', tone, next_step});
  if (const auto flag = flag_to_use(study)) blocks.emplace_back(output::Code{*flag});
  for (Plot& plot : plots_of(study)) blocks.emplace_back(std::move(plot));
  add_section(document, "Points", points_table(study));
  if (study.folder.empty()) return document;
  blocks.insert(blocks.end(), {output::Heading{"What was run"}, output::Code{command_text(study.command)},
                               output::Paragraph{"Its records are in " + study.folder}});
  return document;
}

}  // namespace gputare::sweep
