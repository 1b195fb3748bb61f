#include "commands/top/tables.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <tuple>

#include "base/node_list.hpp"
#include "base/quantity_text.hpp"

namespace gputare::top {
namespace {

/// The width of a GPU's row without histories, with room for a usual status.
constexpr std::size_t width_of_readings = 68;
constexpr std::size_t shortest_history = 10;
/// Full blocks would merge with those of the row above.
constexpr double tallest_mark = 6.0 / 7;
constexpr std::size_t widest_user = 12;
constexpr std::size_t widest_place = 26;
constexpr Ratio at_work = percent(50);

template <class T>
std::optional<double> number_in(const Reading<T>& reading, double unit = 1) {
  return reading ? std::optional{reading->value / unit} : std::nullopt;
}

/// One of a GPU's readings, as a column and as a history.
struct Gauge {
  const char* heading;
  const char* unit;
  std::size_t width;
  /// Trouble is a dip in some readings, and a peak in others.
  bool shows_lowest;
  std::optional<double> (*read)(const Point&);
  /// What the reading is shown against.
  std::optional<double> (*limit)(const GpuView&);
};

std::optional<double> no_limit(const GpuView& /*gpu*/) { return std::nullopt; }

constexpr double gibibyte = gibibytes(1).value;

constexpr std::array gauges{
    Gauge{"CLOCK MHz", "", 9, true, [](const Point& point) { return number_in(point.clock); },
          [](const GpuView& gpu) { return number_in(gpu.lock ? Reading{*gpu.lock} : gpu.top_clock); }},
    Gauge{"POWER W", "", 8, false, [](const Point& point) { return number_in(point.power); },
          [](const GpuView& gpu) {
            return gpu.latest.power_limit ? std::optional{gpu.latest.power_limit->value} : std::nullopt;
          }},
    Gauge{"BUSY", "%", 4, false, [](const Point& point) { return number_in(point.busy, 0.01); }, no_limit},
    Gauge{"MEM GiB", "", 8, false, [](const Point& point) { return number_in(point.memory, gibibyte); },
          [](const GpuView& gpu) { return number_in(gpu.memory_total, gibibyte); }},
    Gauge{"TEMP", "C", 4, false, [](const Point& point) { return number_in(point.temperature); }, no_limit}};
constexpr const Gauge& clock_gauge = gauges[0];
constexpr const Gauge& memory_gauge = gauges[3];
constexpr const Gauge& temperature_gauge = gauges[4];

Line reading_cell(const Gauge& gauge, const GpuView& gpu) {
  const auto value = gauge.read(gpu.latest);
  if (!value) return Line{"n/a", Tone::faint};
  const int decimals = &gauge == &memory_gauge && *value < 99.95 ? 1 : 0;
  Line cell{fmt::format("{:.{}f}{}", *value, decimals, gauge.unit),
            gpu.is_frozen ? std::optional{Tone::faint} : std::nullopt};
  if (const auto limit = gauge.limit(gpu)) cell.add(fmt::format("/{:.0f}", *limit), Tone::faint);
  return cell;
}

// A GPU at its power limit reports that in only some samples.
bool is_power_capped(const GpuView& gpu) {
  constexpr Seconds lasts = 3s;
  if (ThrottleReasons{gpu.latest.reasons}.any_of(ThrottleReasons::idle)) return false;
  // NOLINTNEXTLINE(modernize-loop-convert): older clangs cannot read libstdc++ 12's reverse view
  for (auto point = gpu.history.rbegin();
       point != gpu.history.rend() && gpu.latest.time - point->time <= lasts; ++point)
    if (ThrottleReasons{point->reasons}.any_of(ThrottleReasons::power_cap)) return true;
  return false;
}

Line restraint_cell(const GpuView& gpu) {
  if (const char* const fault = fault_of(gpu)) return Line{fault, Tone::bad};
  const ThrottleReasons reasons{gpu.latest.reasons};
  const auto limit = clock_gauge.limit(gpu);
  const bool is_at_its_limit = limit && gpu.latest.clock && gpu.latest.clock->value >= *limit;
  if (!is_at_its_limit && is_power_capped(gpu)) return Line{"power", Tone::doubtful};
  if (reasons.any_of(ThrottleReasons::sync_boost)) return Line{"sync", Tone::doubtful};
  if (gpu.lock) return Line{"lock"};
  return Line{reasons.any_of(ThrottleReasons::idle) ? "idle" : "-", Tone::faint};
}

// The columns lie on a grid of the clock, so that a history moves on in whole steps and keeps its shape.
Line history_cell(const Gauge& gauge, const GpuView& gpu, Time now, Seconds column, std::size_t width,
                  Glyphs glyphs) {
  const auto column_of = [&](Time time) { return std::floor(time.time_since_epoch() / column); };
  // The newest column would be blank from its start until its first sample.
  const double last = column_of(gpu.is_frozen ? now : gpu.latest.time);
  std::vector<std::optional<double>> columns(width);
  double top = gauge.limit(gpu).value_or(100);
  // NOLINTNEXTLINE(modernize-loop-convert): older clangs cannot read libstdc++ 12's reverse view
  for (auto point = gpu.history.rbegin(); point != gpu.history.rend(); ++point) {
    const auto age = static_cast<std::size_t>(std::max(last - column_of(point->time), 0.0));
    if (age >= width) break;
    const auto value = gauge.read(*point);
    if (!value) continue;
    auto& shown = columns[width - 1 - age];
    if (!shown || (*value < *shown) == gauge.shows_lowest) shown = value;
    top = std::max(top, *value);
  }
  std::string text;
  for (const auto& value : columns)
    text += value ? spark_glyph(top > 0 ? *value / top * tallest_mark : 0, glyphs) : " ";
  return Line{text, Tone::faint};
}

std::string indexes_of(const std::vector<int>& gpus) {
  const std::string label = label_indexes(gpus);
  return label.substr(label.find(' ') + 1);
}

/// A GPU that is slowed holds up a whole job, whether or not a run is there to say so.
std::pair<Standing, std::string> state_in_a_job(const GpuView& gpu) {
  const char* const fault = fault_of(gpu);
  if (fault == nullptr || gpu.standing == Standing::unreadable) return {gpu.standing, gpu.status};
  return {Standing::disturbed, fmt::format("slowed ({})", fault)};
}

Remark worst_of(const NodeView& node) {
  if (node.trouble) return {Standing::unreadable, {}, *node.trouble};
  Remark worst;
  for (const GpuView& gpu : node.gpus) {
    const auto [standing, status] = state_in_a_job(gpu);
    if (worst.gpus.empty() || standing > worst.standing) worst = {standing, {}, status};
    if (status == worst.text) worst.gpus.push_back(gpu.index);
  }
  return worst;
}

/// The working GPU with the lowest clock or, if none works, any GPU with the lowest.
const GpuView* slowest_of(const NodeView& node) {
  const auto slowest = std::ranges::min_element(node.gpus, {}, [](const GpuView& gpu) {
    return std::tuple{!gpu.latest.clock, gpu.latest.busy.value_or(Ratio{0}) < at_work,
                      gpu.latest.clock.value_or(Megahertz{0})};
  });
  return slowest == node.gpus.end() ? nullptr : &*slowest;
}

/// How far the slowest working GPU is below its lock or top, in steps that the usual jitter does not cross.
double sag_of(const NodeView& node) {
  constexpr double step = 0.05;
  const GpuView* const gpu = slowest_of(node);
  if (gpu == nullptr || !gpu->latest.clock || gpu->latest.busy.value_or(Ratio{0}) < at_work) return 0;
  const double limit = clock_gauge.limit(*gpu).value_or(0);
  return limit > 0 ? std::max(std::floor((1 - gpu->latest.clock->value / limit) / step), 0.0) : 0;
}

std::vector<Line> node_readings(const NodeView& node) {
  const GpuView* const slowest = slowest_of(node);
  if (slowest == nullptr) return {{}, {}, {}, {}};
  Watts power{0};
  Ratio busy{0};
  bool has_power = false;
  int busy_count = 0;
  for (const GpuView& gpu : node.gpus) {
    power += gpu.latest.power.value_or(Watts{0});
    busy += gpu.latest.busy.value_or(Ratio{0});
    has_power = has_power || gpu.latest.power;
    busy_count += gpu.latest.busy ? 1 : 0;
  }
  const auto hottest = std::ranges::max_element(
      node.gpus, {}, [](const GpuView& gpu) { return temperature_gauge.read(gpu.latest); });
  return {reading_cell(clock_gauge, *slowest), Line{has_power ? fmt::format("{:.0f}", power.value) : "n/a"},
          Line{busy_count > 0 ? fmt::format("{:.0f}%", 100 * busy.value / busy_count) : "n/a"},
          reading_cell(temperature_gauge, *hottest)};
}

}  // namespace

std::optional<Tone> tone_of(Standing standing) {
  if (standing == Standing::ready) return Tone::good;
  if (standing == Standing::undisturbed) return Tone::strong;
  if (standing == Standing::taken) return std::nullopt;
  return standing >= Standing::disturbed ? Tone::bad : Tone::doubtful;
}

std::vector<Line> gpu_table(const NodeView& node, Seconds column, std::size_t first_history,
                            const Canvas& canvas) {
  const std::size_t room =
      canvas.is_a_screen() ? canvas.width - std::min(canvas.width, width_of_readings) : 0;
  const std::size_t histories = std::min(room / (shortest_history + 1), gauges.size());
  const std::size_t width = histories > 0 ? std::min(room / histories - 1, longest_history) : 0;
  const auto has_history = [&](const Gauge& gauge) {
    const auto at = static_cast<std::size_t>(&gauge - gauges.data());
    return (at + gauges.size() - first_history % gauges.size()) % gauges.size() < histories;
  };

  std::vector<Grid::Column> columns{{"GPU", true}};
  for (const Gauge& gauge : gauges) {
    columns.push_back({gauge.heading, true, gauge.width});
    if (has_history(gauge)) columns.push_back({"last " + short_age(std::max<Seconds>(column * width, 1s))});
    if (&gauge == &clock_gauge) columns.push_back({"HELD BY", false, 8});
  }
  columns.push_back({"BENCHMARK"});

  Grid grid{std::move(columns)};
  for (const GpuView& gpu : node.gpus) {
    std::vector cells{Line{std::to_string(gpu.index)}};
    for (const Gauge& gauge : gauges) {
      cells.push_back(reading_cell(gauge, gpu));
      if (has_history(gauge))
        cells.push_back(history_cell(gauge, gpu, node.now, column, width, canvas.glyphs));
      if (&gauge == &clock_gauge) cells.push_back(restraint_cell(gpu));
    }
    cells.emplace_back(gpu.status, tone_of(gpu.standing));
    grid.add(std::move(cells));
  }
  return grid.lines();
}

std::vector<Line> process_table(const NodeView& node) {
  if (node.processes.empty()) return {};
  const bool has_places =
      std::ranges::any_of(node.processes, [](const ProcessView& process) { return !process.place.empty(); });
  std::vector<Grid::Column> columns{
      {"GPU", true}, {"PID", true, 7}, {"USER"}, {"AGE", true, 5}, {"MEMORY", true, 9}};
  if (has_places) columns.push_back({"IN"});
  columns.push_back({"COMMAND"});
  Grid grid{std::move(columns)};
  for (const ProcessView& process : node.processes) {
    std::vector cells{
        Line{indexes_of(process.gpus)}, Line{process.is_anonymous ? "?" : std::to_string(process.pid)},
        Line{process.user}.cut_to(widest_user), Line{process.age ? short_age(*process.age) : "?"},
        Line{process.memory ? to_text(*process.memory) : "unknown"}};
    if (has_places) cells.push_back(Line{process.place.empty() ? "-" : process.place}.cut_to(widest_place));
    cells.emplace_back(process.command);
    grid.add(std::move(cells));
  }
  return grid.lines();
}

std::vector<const NodeView*> worst_first(const std::vector<NodeView>& nodes) {
  struct Ranked {
    std::pair<Standing, double> gravity;
    const NodeView* node;
  };
  std::vector<Ranked> ranked;
  ranked.reserve(nodes.size());
  for (const NodeView& node : nodes) ranked.push_back({{worst_of(node).standing, sag_of(node)}, &node});
  std::ranges::sort(ranked, [](const Ranked& a, const Ranked& b) {
    return a.gravity != b.gravity ? a.gravity > b.gravity : node_before(a.node->name, b.node->name);
  });
  std::vector<const NodeView*> sorted;
  sorted.reserve(ranked.size());
  for (const Ranked& each : ranked) sorted.push_back(each.node);
  return sorted;
}

std::vector<Line> node_table(const std::vector<const NodeView*>& nodes, const NodeView* chosen) {
  Grid grid{{{chosen != nullptr ? "  NODE" : "NODE"},
             {"SLOWEST MHz", true},
             {"POWER W", true},
             {"BUSY", true},
             {"HOTTEST", true},
             {"WORST"}}};
  for (const NodeView* const node : nodes) {
    std::vector cells = node_readings(*node);
    cells.insert(cells.begin(), node == chosen ? Line{"> " + node->name, Tone::strong}
                                               : Line{(chosen != nullptr ? "  " : "") + node->name});
    const Remark worst = worst_of(*node);
    cells.push_back(Line{worst.gpus.empty() ? "" : label_indexes(worst.gpus) + ": "}.add(
        worst.text, tone_of(worst.standing)));
    grid.add(std::move(cells));
  }
  return grid.lines();
}

}  // namespace gputare::top
