#include "record/logs/survey.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <numeric>
#include <span>
#include <vector>

#include "base/text.hpp"
#include "record/logs/cells.hpp"
#include "record/logs/text_input.hpp"

namespace gputare::logs {
namespace {

constexpr std::size_t most_in_turns = 16;
constexpr std::size_t fingerprinted_rows = 8;

/// The values in the first rows of one GPU, or in rows that are taken for one GPU's.
struct Series {
  std::vector<double> steps;
  std::optional<Seconds> last_time;
  std::vector<double> temperatures;
  std::vector<double> memories;
  std::vector<double> powers;
  std::string name;
  std::optional<std::string> other_name;

  void add(const Row& row) {
    if (row.time && last_time) steps.push_back((*row.time - *last_time).count());
    last_time = row.time;
    if (row.sample.temperature) temperatures.push_back(row.sample.temperature->value);
    if (row.sample.memory_used) memories.push_back(*row.sample.memory_used / mebibytes(1));
    if (row.sample.power) powers.push_back(row.sample.power->value);
    const std::string_view model = row.label(Label::name);
    if (said_to_be_missing(model)) return;
    if (name.empty()) name = model;
    if (name != model) other_name = model;
  }
};

/// nvidia-smi reads its GPUs in quick succession, and then sleeps. Returns 1 if the rows do not come in such
/// bursts.
std::size_t rows_in_a_burst(std::span<const double> steps) {
  if (steps.empty()) return 1;
  std::vector<double> sorted{steps.begin(), steps.end()};
  std::ranges::sort(sorted);
  const double pause = sorted[sorted.size() - 1 - sorted.size() / (2 * most_in_turns)];
  const double longest_in_burst = std::min(pause / 3, 0.25);
  std::map<std::size_t, std::size_t> rows_by_size;
  std::size_t size = 1;
  for (const double step : steps) {
    if (step > longest_in_burst) {
      rows_by_size[size] += size;
      size = 0;
    }
    ++size;
  }
  const std::size_t in_whole_bursts = steps.size() + 1 - size;
  for (const auto& [burst, rows] : rows_by_size)
    if (burst <= most_in_turns && size <= burst && rows * 10 >= in_whole_bursts * 9 &&
        (rows > burst || size == burst))
      return burst;
  return 1;
}

/// If several GPUs take turns, each row is much more like the one a round away than like its neighbours.
/// Returns 1 if the rows show no such rounds.
std::size_t rows_in_a_round(std::span<const double> values, double least_difference) {
  const auto mean_distance = [&](std::size_t lag) {
    double sum = 0;
    for (std::size_t at = lag; at < values.size(); ++at) sum += std::abs(values[at] - values[at - lag]);
    return sum / static_cast<double>(values.size() - lag);
  };
  if (values.size() < 8) return 1;
  const double of_neighbours = mean_distance(1);
  if (of_neighbours < least_difference) return 1;
  for (std::size_t lag = 2; lag <= most_in_turns && 4 * lag <= values.size(); ++lag)
    if (mean_distance(lag) * 4 < of_neighbours) return lag;
  return 1;
}

Result<> check_one_gpu(const Series& series, bool is_named) {
  const std::size_t by_time = rows_in_a_burst(series.steps);
  std::size_t by_value =
      std::max(rows_in_a_round(series.temperatures, 0.9), rows_in_a_round(series.memories, 16));
  // One GPU's power may swing in step with the samples too, so it counts only where no time can tell.
  if (!series.last_time && by_value == 1) by_value = rows_in_a_round(series.powers, 5);
  if (is_named) {
    if (by_time == 1 || by_value != by_time) return {};
    return fail(fmt::format("{} GPUs seem to share one index, as those of several hosts would", by_time),
                "give each host's rows a file of their own");
  }
  const std::size_t count = by_time > 1 ? by_time : by_value;
  if (count == 1 && !series.other_name) return {};
  return fail(
      fmt::format("its rows seem to be of {} GPUs in turn, and it has no index column to tell them apart",
                  count > 1 ? fmt::to_string(count) : "several"),
      "add index to --query-gpu when you log; for this file, keep one GPU's rows, or put the index in front "
      "of each");
}

/// The interval of a log. Most steps are no longer than twice this, so that an uneven pace is not taken for
/// gaps.
std::optional<Seconds> usual_step(std::vector<double> steps) {
  std::erase_if(steps, [](double step) { return step < 1e-6; });
  if (steps.empty()) return std::nullopt;
  std::ranges::sort(steps);
  const std::size_t last = steps.size() - 1;
  const Seconds usual{std::max(steps[last / 2], steps[last * 9 / 10] / 1.5)};
  return std::clamp<Seconds>(std::chrono::round<std::chrono::milliseconds>(usual), 1ms, 24h);
}

void add_to_fingerprint(std::uint64_t& print, const Row& row) {
  const auto mix = [&](double number) {
    print = std::rotl(print ^ std::bit_cast<std::uint64_t>(number), 29) * 0x9e3779b97f4a7c15;
  };
  mix(std::round(row.time.value_or(0s) / 1ms));
  for (const TelemetryField& field : telemetry_fields) mix(field.get(row.sample).value_or(-1));
}

void describe_source(Survey& survey, const Layout& layout, const Row& first) {
  survey.source = {std::string{name_of(layout.tool)}, layout.has_times(), layout.has_some_reasons()};
  survey.tool = layout.tool;
  survey.start = first.time.value_or(0s);
  if (!said_to_be_missing(first.label(Label::driver))) survey.driver = first.label(Label::driver);
  survey.has_profiling = std::ranges::any_of(layout.columns, [](const Column& column) {
    return column.field->kind == Field::Kind::sampled && column.field->target >= plain_fields.size();
  });
}

}  // namespace

std::string_view gpu_key(const Row& row) {
  for (const Label label : {Label::index, Label::bus_id, Label::uuid})
    if (!row.label(label).empty()) return row.label(label);
  return {};
}

std::size_t LoggedGpus::place_of(const Row& row, Tool tool) {
  const std::string_view key = gpu_key(row);
  if (const std::size_t* const place = places_.find(key)) return *place;
  if (gpus_.size() == most) return most;
  add(row, tool);
  return places_.add(key, gpus_.size() - 1);
}

void LoggedGpus::add(const Row& row, Tool tool) {
  const bool is_amd = tool == Tool::amd_smi;
  GpuInfo gpu{.index = parse_integer<unsigned short>(row.label(Label::index)).value_or(0),
              .uuid = printable(row.label(Label::uuid)),
              .vendor = is_amd ? Vendor::amd : Vendor::nvidia,
              .name = std::string{row.label(Label::name)},
              .pci_address = parse_pci_address(row.label(Label::bus_id)),
              .memory_total = Missing::not_supported,
              .top_clock = Missing::not_supported,
              .clock_step = Missing::not_supported};
  while (std::ranges::count(gpus_, gpu.index, &GpuInfo::index) > 0) ++gpu.index;
  // Events name a GPU by its UUID, so one that the log lacks, or has masked, needs a stand-in.
  if (said_to_be_missing(gpu.uuid) || std::ranges::count(gpus_, gpu.uuid, &GpuInfo::uuid) > 0)
    gpu.uuid = fmt::format("index-{}", gpu.index);
  if (said_to_be_missing(gpu.name)) gpu.name = is_amd ? "AMD GPU" : "NVIDIA GPU";
  gpus_.push_back(std::move(gpu));
  describe(gpus_.size() - 1, row);
}

void LoggedGpus::describe(std::size_t place, const Row& row) {
  GpuInfo& gpu = gpus_.at(place);
  const double factor = memory_factor(row, gpu.vendor == Vendor::amd ? Tool::amd_smi : Tool::nvidia_smi);
  if (const auto total = row.fact(Fact::memory_total); total && !gpu.memory_total)
    gpu.memory_total = Bytes{*total * factor};
  if (const auto top = row.fact(Fact::top_clock); top && !gpu.top_clock) gpu.top_clock = Megahertz{*top};
}

Error too_many_gpus() {
  return {"its index column counts more GPUs than a host has",
          "if that column counts the rows, write - for it in --columns"};
}

Result<> check_legible(const RowReader& reader) {
  if (reader.row_count() == 0) return fail(reader.why_no_rows());
  if (reader.garbled().count * 4 > reader.row_count()) return fail(*reader.garbled().first);
  // A few lines of numbers may be a footer, but more are rows in another form than the log started in.
  const Flaws& last_lines = reader.numeric_lines_since_last_row();
  if (last_lines.count > std::max<std::size_t>(reader.row_count() / 10, 8)) return fail(*last_lines.first);
  return {};
}

Result<Survey> survey_start(std::string_view lines, const std::optional<Layout>& listed) {
  Survey survey;
  RowReader reader{listed};
  std::vector<Series> each;
  bool is_named = false;
  while (!lines.empty()) {
    const Row* const row = reader.read(take_line(lines));
    if (row == nullptr) continue;
    if (reader.row_count() == 1) describe_source(survey, *reader.layout(), *row);
    if (reader.row_count() <= fingerprinted_rows) add_to_fingerprint(survey.fingerprint, *row);
    const std::size_t place = survey.gpus.place_of(*row, survey.tool);
    if (place == LoggedGpus::most) return fail(too_many_gpus());
    survey.gpus.describe(place, *row);
    each.resize(survey.gpus.all().size());
    each[place].add(*row);
    is_named = is_named || !gpu_key(*row).empty();
  }
  if (const auto legible = check_legible(reader); !legible) return fail(legible.error());
  if (each.size() > 4 * most_in_turns && each.size() == reader.row_count()) return fail(too_many_gpus());

  std::vector<double> steps;
  for (const Series& series : each) steps.insert(steps.end(), series.steps.begin(), series.steps.end());
  const auto steps_back = std::ranges::count_if(steps, [](double step) { return step < 0; });
  if (steps_back > 1 && steps_back > std::ranges::count_if(steps, [](double step) { return step > 0; }) / 3)
    return fail("its rows are not in order of time", "sort them, with the oldest first");
  for (const Series& series : each)
    if (const auto one = check_one_gpu(series, is_named); !one) return fail(one.error());
  survey.interval = usual_step(std::move(steps));
  return survey;
}

}  // namespace gputare::logs
