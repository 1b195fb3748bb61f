// hyperfine's --export-json and --export-csv. Times are in seconds, whatever --time-unit says.

#include <fmt/format.h>

#include <algorithm>

#include "judge/metrics/formats.hpp"

namespace gputare::formats {
namespace {

std::string hyperfine_name(const Document& result) {
  std::string name = text_member(result, "name");
  if (name.empty()) name = text_member(result, "command");
  // A parameter that only --prepare or --setup uses is not in the command.
  const Document& parameters = member(result, "parameters");
  for (const auto& [key, parameter] : parameters.items()) {
    const std::string value = setting_text(parameter.is_object() ? member(parameter, "value") : parameter);
    if (name.find(value) == std::string::npos) name += fmt::format(" {}={}", key, value);
  }
  return name;
}

/// With --ignore-failure a command is timed even if it fails, and then it often looks fast.
bool has_failed_runs(const Document& result) {
  return std::ranges::any_of(member(result, "exit_codes"), [](const Document& code) { return code != 0; }) ||
         std::ranges::any_of(member(result, "measurements"),
                             [](const Document& run) { return member(run, "exit_code") != 0; });
}

void add_hyperfine_case(std::vector<Metric>& metrics, const Document& result) {
  // From version 2 on, the statistics are one level down. The first versions have no median.
  const Document& summary = member(result, "summary");
  const Document& times = summary.is_object() ? member(summary, "time_wall_clock") : result;
  if (!result.contains("command") || !(times.contains("median") || times.contains("mean"))) return;
  const auto time = number_of(member(times, times.contains("median") ? "median" : "mean"));
  metrics.push_back(case_metric(hyperfine_name(result), time, "s"));
  if (has_failed_runs(result))
    mark_unfinished(metrics.back(), {"hyperfine timed runs that failed",
                                     "mend the command, or accept that with --rule unfinished-work=note"});
}

std::vector<Metric> hyperfine_cases(const ResultFile& file) {
  std::vector<Metric> metrics;
  for (const Document& result : file.table ? file.document() : member(file.document(), "results"))
    add_hyperfine_case(metrics, result);
  return metrics;
}

}  // namespace

const Format hyperfine{"hyperfine", hyperfine_cases};

}  // namespace gputare::formats
