#include <cmath>
#include <nlohmann/json.hpp>

#include "model/metrics.hpp"
#include "report/run_summary.hpp"

namespace gputare {
namespace {

using Json = nlohmann::ordered_json;

/// Rounded to `decimals` places; with none, an integer.
Json number(double value, int decimals) {
  if (!(std::abs(value) < 0x1p53)) return value;
  if (decimals == 0) return std::llround(value);
  const double scale = std::pow(10, decimals);
  return std::round(value * scale) / scale;
}

template <class T>
Json number(const std::optional<T>& quantity, int decimals) {
  return quantity ? number(to_number(*quantity), decimals) : Json{};
}

template <class T>
Json or_null(const std::optional<T>& value) {
  if (!value) return nullptr;
  if constexpr (std::is_enum_v<T>) {
    return name_of(*value);
  } else {
    return *value;
  }
}

Json text_or_null(const std::string& text) { return text.empty() ? Json{} : Json(text); }

template <class T, class Convert>
Json array_of(const std::vector<T>& items, Convert convert) {
  Json array = Json::array();
  for (const T& item : items) array.push_back(convert(item));
  return array;
}

Json error_json(const std::optional<Error>& error) {
  if (!error) return nullptr;
  return {{"message", error->what}, {"next_step", text_or_null(error->next_step)}};
}

Json blocker_json(const Blocker& blocker) {
  return {{"gpu", text_or_null(blocker.gpu)},
          {"message", blocker.message},
          {"next_step", text_or_null(blocker.next_step)}};
}

Json gate_json(const std::optional<GateEnded>& gate) {
  if (!gate) return nullptr;
  return {{"skipped", gate->skipped},
          {"ready", gate->skipped ? Json{} : Json(gate->ready)},
          {"waited_seconds", number(gate->waited.count(), 6)},
          {"blockers", array_of(gate->blockers, blocker_json)},
          {"notes", array_of(gate->notes, blocker_json)}};
}

Json gpu_json(const GpuSummary& gpu) {
  return {{"node", gpu.node},
          {"uuid", gpu.info.uuid},
          {"index", gpu.info.index},
          {"vendor", name_of(gpu.info.vendor)},
          {"name", gpu.info.name},
          {"pci_bus_id", gpu.info.pci_address ? Json(to_text(*gpu.info.pci_address)) : Json{}},
          {"lock_mhz", number(gpu.lock, 0)},
          {"clock_median_mhz", number(gpu.clock_median, 0)},
          {"clock_min_mhz", number(gpu.clock_min, 0)},
          {"clock_max_mhz", number(gpu.clock_max, 0)},
          {"busy_mean_ratio", number(gpu.busy_mean, 4)},
          {"power_mean_watts", number(gpu.power_mean, 3)},
          {"temperature_peak_celsius", number(gpu.temperature_peak, 1)},
          {"memory_peak_bytes", number(gpu.memory_peak, 0)},
          {"energy_joules", number(gpu.energy.amount, 3)},
          {"energy_method", or_null(gpu.energy.method)},
          {"energy_remark", or_null(gpu.energy.remark)},
          {"application_xids", gpu.application_xids},
          {"sample_count", gpu.samples},
          {"driver_seconds", number(gpu.driver_time, 6)}};
}

Json finding_json(const Finding& finding) {
  return {{"rule", name_of(finding.rule)},
          {"effect", name_of(finding.effect)},
          {"node", text_or_null(finding.node)},
          {"gpu", or_null(finding.gpu)},
          {"start_seconds", number(finding.start.count(), 6)},
          {"end_seconds", number(finding.end.count(), 6)},
          {"message", finding.message},
          {"next_step", text_or_null(finding.next_step)}};
}

}  // namespace

std::string summary_json(const Summary& summary) {
  const Json document{{"schema", 1},
                      {"outcome", name_of(summary.outcome)},
                      {"exit_code", summary.exit_code},
                      {"command_exit_code", or_null(summary.command_exit_code)},
                      {"command_signal", or_null(summary.command_signal)},
                      {"verdict", or_null(summary.verdict)},
                      {"simulated", summary.simulated},
                      {"record", text_or_null(summary.record)},
                      {"complete", summary.complete},
                      {"run_id", text_or_null(summary.run_id)},
                      {"command", summary.command},
                      {"error", error_json(summary.error)},
                      {"restore_error", error_json(summary.restore_error)},
                      {"gate", gate_json(summary.gate)},
                      {"duration_seconds", number(summary.duration, 6)},
                      {"energy_joules", number(summary.energy.amount, 3)},
                      {"energy_method", or_null(summary.energy.method)},
                      {"energy_remark", or_null(summary.energy.remark)},
                      {"driver_seconds", number(summary.driver_time, 6)},
                      {"metrics", Json::object()},
                      {"nodes", summary.nodes},
                      {"gpus", array_of(summary.gpus, gpu_json)},
                      {"findings", array_of(summary.findings, finding_json)}};
  return document.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace gputare
