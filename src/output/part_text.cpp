#include "output/part_text.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <span>

#include "base/quantity_text.hpp"
#include "base/text.hpp"

namespace gputare {
namespace {

constexpr std::size_t most_phase_lines = 8;
constexpr std::size_t most_metric_lines = 16;

std::string judged_time_text(const Summary& summary) {
  std::string text = to_text(*summary.duration);
  if (const auto& part = summary.judged_part; !part.empty()) {
    text += fmt::format(" judged, of {} ({}{} to {})", to_text(summary.command_duration.value_or(0s)),
                        part.size() > 1 ? fmt::format("{} stretches, ", part.size()) : "",
                        to_text(part.front().start), to_text(part.back().end));
  }
  const bool waited = summary.gate && summary.gate->waited >= 1s;
  return waited ? text + ", after waiting " + to_text(summary.gate->waited) : text;
}

std::string joules_text(const Energy& energy, const Style& style) {
  const std::string remark = printable(energy.remark.value_or(""));
  if (!energy.amount) return style.paint(Tone::doubtful, "unknown: " + remark);
  const bool by_counter = energy.method == EnergyMethod::counter;
  std::string text = fmt::format("{}, {}", to_text(*energy.amount),
                                 by_counter ? "by the energy counter" : "by integrating power");
  if (by_counter && energy.integrated && *energy.amount > Joules{0})
    text += fmt::format("; {} by power ({:+.1f}%)", to_text(*energy.integrated),
                        (*energy.integrated / *energy.amount - 1) * 100);
  return remark.empty() ? text : text + "; " + remark;
}

void add_count_of_the_rest(std::vector<DetailLine>& lines, std::size_t count, std::size_t most) {
  if (count > most)
    lines.push_back({"", fmt::format("and {} more: gputare report --json lists all", count - most)});
}

void add_phase_lines(std::vector<DetailLine>& lines, std::span<const Phase> phases, const Style& style) {
  for (const Phase& phase : phases.first(std::min(phases.size(), most_phase_lines))) {
    const std::size_t count = phase.stretches.size();
    lines.push_back(
        {"phase", fmt::format("{}: {}{}, {}{}", printable(phase.name), to_text(phase.duration),
                              count > 1 ? fmt::format(" in {} stretches", count) : "",
                              phase.energy.amount ? "" : "energy ", joules_text(phase.energy, style))});
  }
  add_count_of_the_rest(lines, phases.size(), most_phase_lines);
}

void add_metric_lines(std::vector<DetailLine>& lines, std::span<const Metric> metrics, const Style& style) {
  std::size_t found = 0;
  for (const Metric& metric : metrics) {
    if (!metric.value || ++found > most_metric_lines) continue;
    lines.push_back({"metric", fmt::format("{}: {}{}", printable(metric.name),
                                           style.paint(Tone::strong, metric_text(*metric.value, metric.unit)),
                                           metric.better == Better::higher ? " (higher is better)" : "")});
  }
  add_count_of_the_rest(lines, found, most_metric_lines);

  std::size_t missing = 0;
  for (const Metric& metric : metrics) {
    if (metric.value || ++missing > most_metric_lines) continue;
    const Error why = metric.error.value_or(Error{"the record gives no reason"});
    lines.push_back(
        {"warning", style.paint(Tone::doubtful, printable(fmt::format("the metric {} is missing: {}",
                                                                      metric.name, why.what)))});
    if (!why.next_step.empty()) lines.push_back({"", "next: " + printable(why.next_step)});
  }
  add_count_of_the_rest(lines, missing, most_metric_lines);
}

}  // namespace

std::string metric_text(double value, const std::string& unit) {
  const bool is_large = std::abs(value) >= 1e5 && std::abs(value) < 1e15;
  return (is_large ? fmt::format("{:.0f}", value) : fmt::format("{:.6g}", value)) +
         (unit.empty() ? "" : " " + printable(unit));
}

std::vector<DetailLine> describe_part(const Summary& summary, const Style& style) {
  std::vector<DetailLine> lines;
  if (summary.duration) {
    lines.push_back({"time", judged_time_text(summary)});
    lines.push_back({"energy", joules_text(summary.energy, style)});
  }
  add_phase_lines(lines, summary.phases, style);
  add_metric_lines(lines, summary.metrics, style);
  return lines;
}

}  // namespace gputare
