#include <cmath>

#include "output/json.hpp"
#include "output/run/summary.hpp"
#include "output/run/wording.hpp"

namespace gputare {
namespace {

using namespace output;

Json gate_json(const std::optional<GateEnded>& gate) {
  if (!gate) return nullptr;
  return {{"skipped", gate->skipped},
          {"ready", gate->skipped ? Json{} : Json(gate->ready)},
          {"waited_seconds", number(gate->waited.count())},
          {"blockers", array_of(gate->blockers, blocker_json)},
          {"notes", array_of(gate->notes, blocker_json)}};
}

Json settings_in_force_json(const GpuSummary& gpu) {
  const GpuSettings& settings = gpu.settings;
  if (!settings.any()) return nullptr;
  return {{"clock_mhz", number_or_null(settings.clock, 0)},
          {"named_clock", or_null(settings.named_clock)},
          {"memory_clock_mhz", number_or_null(settings.memory_clock, 0)},
          {"power_limit_watts", number_or_null(settings.power_limit, 3)},
          {"vboost", or_null(settings.vboost)},
          {"adopted", gpu.settings_adopted}};
}

void add_energy(Json& json, const Energy& energy) {
  const auto difference = energy.counted && energy.integrated
                              ? std::optional{*energy.integrated - *energy.counted}
                              : std::nullopt;
  json.add({{"energy_joules", number_or_null(energy.amount, 3)},
            {"energy_method", or_null(energy.method)},
            {"energy_remark", or_null(energy.remark)},
            {"energy_counter_joules", number_or_null(energy.counted, 3)},
            {"energy_integrated_joules", number_or_null(energy.integrated, 3)},
            {"energy_difference_joules", number_or_null(difference, 3)}});
}

Json stretch_json(const Stretch& stretch) {
  return {{"start_seconds", number(stretch.start.count())}, {"end_seconds", number(stretch.end.count())}};
}

Json finding_json(const Finding& finding) {
  return {{"rule", name_of(finding.rule)},
          {"effect", name_of(finding.effect)},
          {"node", or_null(finding.node)},
          {"gpu", or_null(finding.gpu)},
          {"start_seconds", number(finding.start.count())},
          {"end_seconds", number(finding.end.count())},
          {"message", finding.message},
          {"next_step", or_null(finding.next_step)}};
}

Json phase_json(const Phase& phase) {
  const PhaseConditions& conditions = phase.conditions;
  Json json{{"name", phase.name},
            {"verdict", name_of(phase.verdict)},
            {"attempts", phase.attempts},
            {"duration_seconds", number(phase.duration.count())},
            {"clock_mean_mhz", number_or_null(conditions.clock_mean, 0)},
            {"clock_min_mhz", number_or_null(conditions.clock_min, 0)},
            {"busy_mean_ratio", number_or_null(conditions.busy_mean, 4)},
            {"power_mean_watts", number_or_null(conditions.power_mean, 3)},
            {"power_capped_ratio", number_or_null(conditions.power_capped, 4)},
            {"temperature_peak_celsius", number_or_null(conditions.temperature_peak, 1)},
            {"memory_peak_bytes", number_or_null(conditions.memory_peak, 0)}};
  add_energy(json, phase.energy);
  json.add("stretches", array_of(phase.stretches, stretch_json));
  json.add("findings", array_of(phase.findings, finding_json));
  return json;
}

/// A metric is never rounded, since it may be a few nanoseconds given in seconds.
Json metric_value_json(const Metric& metric) {
  if (!metric.value) return nullptr;
  return *metric.value == std::floor(*metric.value) ? number(*metric.value) : Json(*metric.value);
}

Json window_json(const Summary& summary) {
  if (!summary.window || !summary.duration) return nullptr;
  return {{"basis", name_of(summary.window->basis)},
          {"uncertainty_seconds", uncertainty_of(summary.window->basis).count()},
          {"remark", or_null(window_remark(summary))}};
}

Json metric_values_json(const std::vector<Metric>& metrics) {
  Json json = Json::object();
  for (const Metric& metric : metrics) json.add(metric.name, metric_value_json(metric));
  return json;
}

Json metric_details_json(const Metric& metric) {
  return {{"name", metric.name},
          {"value", metric_value_json(metric)},
          {"unit", or_null(metric.unit)},
          {"better", name_of(metric.better)},
          {"error", or_null(metric.error)}};
}

Json gpu_json(const GpuSummary& gpu) {
  Json json{{"node", gpu.node},
            {"uuid", gpu.info.uuid},
            {"index", gpu.info.index},
            {"vendor", name_of(gpu.info.vendor)},
            {"name", gpu.info.name},
            {"pci_bus_id", or_null(gpu.info.pci_address)},
            {"driver_version", or_null(gpu.driver)},
            {"power_limit_watts", number_or_null(gpu.power_limit, 3)},
            {"lock_mhz", number_or_null(gpu.lock, 0)},
            {"settings", settings_in_force_json(gpu)},
            {"clock_median_mhz", number_or_null(gpu.clock_median, 0)},
            {"clock_min_mhz", number_or_null(gpu.clock_min, 0)},
            {"clock_max_mhz", number_or_null(gpu.clock_max, 0)},
            {"busy_mean_ratio", number_or_null(gpu.busy_mean, 4)},
            {"power_mean_watts", number_or_null(gpu.power_mean, 3)},
            {"temperature_peak_celsius", number_or_null(gpu.temperature_peak, 1)},
            {"memory_peak_bytes", number_or_null(gpu.memory_peak, 0)},
            {"application_xids", gpu.application_xids},
            {"sample_count", gpu.samples},
            {"driver_seconds", number_or_null(gpu.driver_time)}};
  add_energy(json, gpu.energy);
  Json missing = Json::object();
  if (gpu.profile) add_profile(json, missing, gpu.profile);
  if (missing.text() != "{}") json.add("missing", missing);
  return json;
}

Json slowest_json(const std::optional<ClockRank>& gpu) {
  if (!gpu) return nullptr;
  return {{"node", gpu->node},
          {"uuid", gpu->gpu},
          {"clock_median_mhz", number(gpu->clock.value, 0)},
          {"twins_clock_mhz", number(gpu->twins_clock.value, 0)}};
}

Json delegation_json(const Delegation& gpu) {
  return {{"node", gpu.node},
          {"uuid", gpu.gpu},
          {"run_id", or_null(gpu.run_id)},
          {"verdict", or_null(gpu.verdict)}};
}

Json node_error_json(const NodeError& failure) {
  return {{"node", or_null(failure.node)},
          {"message", failure.error.what},
          {"next_step", or_null(failure.error.next_step)}};
}

Json log_json(const std::optional<LogSummary>& log) {
  if (!log) return nullptr;
  return {{"tool", log->source.tool},
          {"has_times", log->source.has_times},
          {"interval_seconds", number(log->interval.count())},
          {"has", log->seen},
          {"lacks", log->unseen}};
}

}  // namespace

std::string early_verdict_json(const Summary& summary) {
  const Phase& phase = summary.phases.front();
  return Json{{"schema", 1},
              {"marked", true},
              {"phase", phase.name},
              {"verdict", name_of(phase.verdict)},
              {"exit_code", summary.exit_code},
              {"simulated", summary.simulated},
              {"duration_seconds", number(phase.duration.count())},
              {"findings", array_of(phase.findings, finding_json)}}
      .text();
}

std::string summary_json(const Summary& summary) {
  Json json{
      {"outcome", name_of(summary.outcome)},
      {"exit_code", summary.exit_code},
      {"command_exit_code", or_null(summary.command_exit_code)},
      {"command_signal", or_null(summary.command_signal)},
      {"verdict", or_null(summary.verdict)},
      {"simulated", summary.simulated},
      {"record", or_null(summary.record)},
      {"log", log_json(summary.log)},
      {"earlier_records", summary.earlier_records},
      {"merged_records", summary.merged_records},
      {"complete", summary.complete},
      {"run_id", or_null(summary.run_id)},
      {"command", summary.command},
      {"commit", or_null(summary.provenance.commit)},
      {"dirty", or_null(summary.provenance.dirty)},
      {"start_unix_seconds", number_or_null(summary.provenance.start)},
      {"labels", labels_json(summary.provenance.labels)},
      {"error", or_null(summary.error)},
      {"restore_error", or_null(summary.restore_error)},
      {"restore_errors", array_of(summary.restore_errors, node_error_json)},
      {"gate", gate_json(summary.gate)},
      {"duration_seconds", number_or_null(summary.duration)},
      {"command_duration_seconds", number_or_null(summary.command_duration)},
      {"judged_part", summary.judged_part.empty() ? Json{} : array_of(summary.judged_part, stretch_json)},
      {"window", window_json(summary)}};
  add_energy(json, summary.energy);
  json.add({{"driver_seconds", number_or_null(summary.driver_time)},
            {"metrics", metric_values_json(summary.metrics)},
            {"metric_details", array_of(summary.metrics, metric_details_json)}});
  json.add("phases", array_of(summary.phases, phase_json));
  json.add({{"nodes", summary.nodes},
            {"slowest_gpu", slowest_json(summary.slowest)},
            {"gpus", array_of(summary.gpus, gpu_json)},
            {"delegated_gpus", array_of(summary.delegated, delegation_json)},
            {"findings", array_of(summary.findings, finding_json)}});
  return document(json);
}

}  // namespace gputare
