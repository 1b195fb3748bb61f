#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <set>

#include "base/text.hpp"
#include "commands/health/check.hpp"
#include "output/formats/escape.hpp"
#include "record/model/telemetry_fields.hpp"

namespace gputare::health {
namespace {

constexpr std::size_t first_line_width = 80;

/// Findings that say the same, which are printed as one line.
struct FindingGroup {
  const HealthFinding* finding;
  std::vector<int> gpus;
  std::vector<std::string> checks;
};

std::vector<FindingGroup> fold(const std::vector<HealthFinding>& findings) {
  std::vector<FindingGroup> by_gpu;
  for (const HealthFinding& finding : findings) {
    auto line = std::ranges::find_if(by_gpu, [&](const FindingGroup& other) {
      return finding.gpu && other.finding->gpu && other.finding->state == finding.state &&
             other.finding->check == finding.check && other.finding->text == finding.text;
    });
    if (line == by_gpu.end()) line = by_gpu.insert(line, {&finding});
    if (finding.gpu) line->gpus.push_back(*finding.gpu);
  }
  std::vector<FindingGroup> lines;
  for (const FindingGroup& next : by_gpu) {
    auto line = std::ranges::find_if(lines, [&](const FindingGroup& other) {
      return other.finding->state == next.finding->state && other.finding->text == next.finding->text &&
             other.gpus == next.gpus;
    });
    if (line == lines.end()) line = lines.insert(line, next);
    if (next.finding->check) line->checks.emplace_back(name_of(*next.finding->check));
  }
  return lines;
}

/// To Nagios a `|` starts the performance data.
std::string inert(std::string_view text) {
  std::string safe;
  for (const char letter : printable(text)) safe += letter == '|' ? "\\x7c" : std::string(1, letter);
  return safe;
}

/// Shortens the message about a hung driver, so that the name of the call fits into the first line.
std::string in_brief(const std::string& message) {
  constexpr std::string_view opening = "the driver hangs: ";
  if (!message.starts_with(opening)) return message;
  const auto end = std::min(message.find(" on GPU"), message.find(" has not returned"));
  return "hung in " + message.substr(0, end).substr(opening.size());
}

std::string all_is_well(const NodeSnapshot& snapshot, const std::vector<HealthFinding>& findings) {
  std::set<std::optional<HealthCheck>> skipped;
  for (const HealthFinding& finding : findings)
    if (finding.state == HealthState::skipped) skipped.insert(finding.check);
  auto text = "no fault on " + counted(snapshot.gpus.size(), "GPU");
  if (!skipped.empty()) text += fmt::format(", {} skipped", counted(skipped.size(), "check"));
  return text;
}

std::string shouted(HealthState state) {
  std::string word{name_of(state)};
  for (char& letter : word) letter = static_cast<char>(std::toupper(letter));
  return word;
}

std::string long_line(const FindingGroup& line, const Hello& hello) {
  const HealthFinding& finding = *line.finding;
  std::string text = shouted(finding.state);
  if (!line.checks.empty()) text += " " + join(line.checks, ", ");
  if (line.gpus.size() == 1) text += ": " + label(hello.gpus.at(static_cast<std::size_t>(line.gpus.front())));
  if (line.gpus.size() > 1) text += ": " + label_indexes(line.gpus);
  text += ": " + inert(finding.text.what);
  if (!finding.text.next_step.empty()) text += "\n  next: " + inert(finding.text.next_step);
  return text;
}

/// `U` stands for a reading that failed. One that the GPU never offers is left out.
class PerformanceData {
 public:
  explicit PerformanceData(std::string prefix) : prefix_(std::move(prefix)) {}

  /// `limits` is "warn;crit;min;max".
  template <class T>
  void add(std::string_view name, const Reading<T>& reading, std::string_view unit, std::string_view limits,
           double scale = 1) {
    if (reading.is(Missing::not_supported)) return;
    const auto value = reading ? fmt::format("{:.0f}{}", to_number(*reading) * scale, unit) : "U";
    const auto item = fmt::format("{}{}={};{}", prefix_, name, value, limits);
    items_.push_back(item.substr(0, item.find_last_not_of(';') + 1));
  }

  [[nodiscard]] std::string text() const { return join(items_, " "); }

 private:
  std::string prefix_;
  std::vector<std::string> items_;
};

template <class Maybe>
std::string bound(const Maybe& limit) {
  return limit ? fmt::format("{:.0f}", limit->value) : "";
}

Reading<Count> remapped_rows(const GpuHealth& health) {
  if (!health.rows_remapped_correctable) return health.rows_remapped_correctable;
  if (!health.rows_remapped_uncorrectable) return health.rows_remapped_uncorrectable;
  return *health.rows_remapped_correctable + *health.rows_remapped_uncorrectable;
}

std::string performance_of(const GpuSnapshot& gpu, const CheckOptions& options) {
  const Sample& sample = gpu.state.sample;
  const GpuHealth& health = gpu.state.health;
  PerformanceData data{fmt::format("gpu{}_", gpu.state.info.index)};
  data.add("temperature", sample.temperature, "",
           bound(options.warning_temperature) + ";" + bound(critical_temperature(health, options)));
  data.add("memory", sample.memory_used, "B", ";;0;" + bound(gpu.state.info.memory_total));
  data.add("busy", sample.busy, "%", "", 100);
  data.add("watts", sample.power, "", ";;0;" + bound(health.power_limit));
  data.add("uncorrected", health.uncorrected_errors, "c",
           fmt::format(";{:.0f}", options.uncorrected_errors.value));
  data.add("corrected", health.corrected_errors, "c", fmt::format(";{:.0f}", options.corrected_errors.value));
  data.add("remapped_rows", remapped_rows(health), "", "");
  data.add("retired_pages", health.pages_retired, "", "");
  data.add("pcie_replays", health.pcie_replays, "c", "");
  return data.text();
}

}  // namespace

int exit_code_of(HealthState state) {
  if (state == HealthState::unknown) return 3;
  if (state == HealthState::critical) return 2;
  return state == HealthState::warning ? 1 : 0;
}

std::string headline(const NodeSnapshot& snapshot, const std::vector<HealthFinding>& findings) {
  const auto lines = fold(findings);
  const auto problems = std::ranges::count_if(
      lines, [](const FindingGroup& line) { return line.finding->state > HealthState::ok; });
  const std::string mark = is_simulated(snapshot.hello) ? " (simulated)" : "";
  if (problems == 0) return all_is_well(snapshot, findings) + mark;

  const FindingGroup& worst = lines.front();
  const auto more = problems > 1 ? fmt::format(" (+{} more)", problems - 1) : "";
  const auto text = (worst.gpus.empty() ? "" : label_indexes(worst.gpus) + ": ") +
                    inert(in_brief(worst.finding->text.what));
  // The simulator's mark takes no room, so that the line is worded as on a real node.
  const std::size_t room = first_line_width - std::string_view{"GPUTARE CRITICAL: "}.size() - more.size();
  return (text.size() <= room ? text : output::shortened(text, room - 3)) + more + mark;
}

// The GPUs' performance data ends the last line, where Nagios 3 and later look for more, and so the first
// stays short.
std::string nagios_text(const NodeSnapshot& snapshot, const std::vector<HealthFinding>& findings,
                        const CheckOptions& options) {
  std::string text = fmt::format("GPUTARE {}: {}", shouted(worst_of(findings)), headline(snapshot, findings));
  if (!snapshot.hello.drivers.empty())
    text += fmt::format(" | gpus={};;{};0", snapshot.hello.gpus.size(),
                        options.gpu_count ? fmt::format("{0}:{0}", *options.gpu_count) : "1:");
  for (const FindingGroup& line : fold(findings)) text += '\n' + long_line(line, snapshot.hello);

  std::vector<std::string> performance;
  for (const GpuSnapshot& gpu : snapshot.gpus)
    if (auto own = performance_of(gpu, options); !gpu.unread && !own.empty())
      performance.push_back(std::move(own));
  if (!performance.empty())
    text += fmt::format("\n{} read | {}", counted(performance.size(), "GPU"), join(performance, " "));
  return text + '\n';
}

}  // namespace gputare::health
