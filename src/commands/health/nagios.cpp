#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <set>

#include "base/text.hpp"
#include "commands/health/check_output.hpp"
#include "commands/health/checks.hpp"
#include "record/model/telemetry_fields.hpp"

namespace gputare::health {
namespace {

constexpr std::size_t first_line_width = 80;

/// Findings that say the same, which are printed as one line.
struct Line {
  const Finding* finding;
  std::vector<int> gpus;
  std::vector<std::string> checks;
};

std::vector<Line> fold(const std::vector<Finding>& findings) {
  std::vector<Line> by_gpu;
  for (const Finding& finding : findings) {
    auto line = std::ranges::find_if(by_gpu, [&](const Line& other) {
      return finding.gpu && other.finding->gpu && other.finding->state == finding.state &&
             other.finding->check == finding.check && other.finding->text == finding.text;
    });
    if (line == by_gpu.end()) line = by_gpu.insert(line, {&finding});
    if (finding.gpu) line->gpus.push_back(*finding.gpu);
  }
  std::vector<Line> lines;
  for (const Line& next : by_gpu) {
    auto line = std::ranges::find_if(lines, [&](const Line& other) {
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

std::string shortened(std::string text, std::size_t width) {
  if (text.size() <= width) return text;
  std::size_t end = width - 3;
  while ((static_cast<unsigned char>(text[end]) & 0xc0U) == 0x80U) --end;  // inside a UTF-8 character
  text.resize(end);
  return text + "...";
}

/// Shortens the message about a hung driver, so that the name of the call fits into the first line.
std::string in_brief(const std::string& message) {
  constexpr std::string_view opening = "the driver hangs: ";
  if (!message.starts_with(opening)) return message;
  const auto end = std::min(message.find(" on GPU"), message.find(" has not returned"));
  return "hung in " + message.substr(0, end).substr(opening.size());
}

std::string all_is_well(const Examination& examination, const std::vector<Finding>& findings) {
  std::set<std::optional<HealthCheck>> skipped;
  for (const Finding& finding : findings)
    if (finding.state == State::skipped) skipped.insert(finding.check);
  auto text = "no fault on " + counted(examination.gpus.size(), "GPU");
  if (!skipped.empty()) text += fmt::format(", {} skipped", counted(skipped.size(), "check"));
  return text;
}

std::string shouted(State state) {
  std::string word{name_of(state)};
  for (char& letter : word) letter = static_cast<char>(std::toupper(letter));
  return word;
}

std::string long_line(const Line& line, const Hello& hello) {
  const Finding& finding = *line.finding;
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

std::string performance_of(const ExaminedGpu& gpu, const CheckOptions& options) {
  const Sample& sample = gpu.state.sample;
  const GpuHealth& health = gpu.health;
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

int exit_code_of(State state) {
  if (state == State::unknown) return 3;
  if (state == State::critical) return 2;
  return state == State::warning ? 1 : 0;
}

std::string headline(const Examination& examination, const std::vector<Finding>& findings) {
  const auto lines = fold(findings);
  const auto problems =
      std::ranges::count_if(lines, [](const Line& line) { return line.finding->state > State::ok; });
  const std::string mark = is_simulated(examination.hello) ? " (simulated)" : "";
  if (problems == 0) return all_is_well(examination, findings) + mark;

  const Line& worst = lines.front();
  const auto more = problems > 1 ? fmt::format(" (+{} more)", problems - 1) : "";
  const auto text = (worst.gpus.empty() ? "" : label_indexes(worst.gpus) + ": ") +
                    inert(in_brief(worst.finding->text.what));
  // The simulator's mark takes no room, so that the line is worded as on a real node.
  const std::size_t room = first_line_width - std::string_view{"GPUTARE CRITICAL: "}.size() - more.size();
  return shortened(text, room) + more + mark;
}

// The GPUs' performance data ends the last line, where Nagios 3 and later look for more, and so the first
// stays short.
std::string nagios_text(const Examination& examination, const std::vector<Finding>& findings,
                        const CheckOptions& options) {
  std::string text =
      fmt::format("GPUTARE {}: {}", shouted(worst_of(findings)), headline(examination, findings));
  if (!examination.hello.drivers.empty())
    text += fmt::format(" | gpus={};;{};0", examination.hello.gpus.size(),
                        options.gpu_count ? fmt::format("{0}:{0}", *options.gpu_count) : "1:");
  for (const Line& line : fold(findings)) text += '\n' + long_line(line, examination.hello);

  std::vector<std::string> figures;
  for (const ExaminedGpu& gpu : examination.gpus)
    if (auto own = performance_of(gpu, options); !gpu.unread && !own.empty())
      figures.push_back(std::move(own));
  if (!figures.empty())
    text += fmt::format("\n{} read | {}", counted(figures.size(), "GPU"), join(figures, " "));
  return text + '\n';
}

}  // namespace gputare::health
