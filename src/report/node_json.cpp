#include "report/node_json.hpp"

#include <cmath>
#include <nlohmann/json.hpp>

#include "model/metrics.hpp"

namespace gputare {
namespace {

using Json = nlohmann::ordered_json;

std::string document(const Json& members, const std::optional<Error>& error) {
  Json whole{{"schema", 1}};
  whole.update(members);
  whole["error"] = error ? Json(error->what) : Json();
  whole["next_step"] = error ? Json(error->next_step) : Json();
  return whole.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

Json number(double value) {
  return value == std::floor(value) && std::abs(value) < 0x1p53 ? Json(std::llround(value)) : Json(value);
}

template <class T>
Json number(const Reading<T>& reading) {
  return reading ? number(to_number(*reading)) : Json();
}

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

Json or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json identity(const GpuInfo& gpu) {
  return {{"index", gpu.index},
          {"uuid", or_null(gpu.uuid)},
          {"vendor", name_of(gpu.vendor)},
          {"name", or_null(gpu.name)},
          {"pci_bus_id", gpu.pci_address ? Json(to_text(*gpu.pci_address)) : Json()}};
}

Json status_of(const GpuState& gpu) {
  Json json = identity(gpu.info);
  json["memory_total_bytes"] = number(gpu.info.memory_total);
  Json missing = Json::object();
  for (const auto& metric : metrics) {
    const auto reading = metric.get(gpu.sample);
    json[std::string{metric.key}] = reading ? number(*reading) : Json();
    if (!reading) missing[std::string{metric.key}] = name_of(reading.error());
  }
  json["missing"] = std::move(missing);
  json["top_clock_mhz"] = number(gpu.info.top_clock);
  json["memory_includes_reserve"] = gpu.info.memory_includes_reserve;
  json["power_covers_twin"] = gpu.info.power_covers_twin;
  json["settings"] = Json::object();
  for (const auto& setting : gpu.settings) json["settings"][setting.name] = setting.value;
  json["remarks"] = gpu.info.remarks;
  json["error"] = gpu.info.error ? Json(gpu.info.error->what) : Json();
  return json;
}

Json process_json(const GpuProcess& process) {
  const ProcessFacts facts = process.facts.value_or(ProcessFacts{.id = {.pid = process.driver_pid}});
  return {{"pid", facts.id.pid},
          {"name", or_null(facts.name)},
          {"user", or_null(facts.user)},
          {"memory_bytes", number(process.memory)},
          {"command", or_null(facts.command)},
          {"uid", or_null(facts.uid)},
          {"compute", process.compute},
          {"graphics", process.graphics},
          {"lookup", name_of(process.lookup)},
          {"slurm", nullptr},
          {"container", nullptr}};
}

Json holders_of(const GpuState& gpu) {
  Json json = identity(gpu.info);
  // A process's own figure can lead the GPU's for a moment.
  json["unaccounted_memory_bytes"] =
      gpu.unlisted_memory ? number(std::max(gpu.unlisted_memory->value, 0.0)) : Json();
  json["processes"] = gpu.processes ? Json::array() : Json();
  if (gpu.processes)
    for (const auto& process : *gpu.processes) json["processes"].push_back(process_json(process));
  json["error"] =
      gpu.info.error ? Json(gpu.info.error->what)
      : !gpu.processes
          ? Json("its process list cannot be read (" + std::string{name_of(gpu.processes.error())} + ")")
          : Json();
  return json;
}

std::string node_document(const NodeView& node, Json (*describe)(const GpuState&)) {
  Json gpus = Json::array();
  for (const auto& gpu : node.gpus) gpus.push_back(describe(gpu));
  Json drivers = Json::array();
  for (const auto& driver : node.hello.drivers) {
    if (!driver.installed) continue;
    drivers.push_back({{"vendor", name_of(driver.vendor)},
                       {"version", or_null(driver.version)},
                       {"error", driver.error ? Json(driver.error->what) : Json()}});
  }
  return document({{"gpus", gpus},
                   {"drivers", drivers},
                   {"sees_host_pids", node.hello.sees_host_pids},
                   {"simulated", is_simulated(node.hello)}},
                  node.error);
}

Json blockers_json(const std::vector<Blocker>& blockers) {
  Json list = Json::array();
  for (const auto& blocker : blockers)
    list.push_back({{"gpu", or_null(blocker.gpu)},
                    {"message", blocker.message},
                    {"next_step", or_null(blocker.next_step)}});
  return list;
}

}  // namespace

std::string status_json(const NodeView& node) { return node_document(node, status_of); }

std::string who_json(const NodeView& node) { return node_document(node, holders_of); }

std::string wait_json(const GateEnded& gate, const std::optional<Error>& error) {
  const auto blockers = error ? std::vector<Blocker>{{"", error->what, error->next_step}} : gate.blockers;
  return document({{"ready", gate.ready},
                   {"waited_seconds", gate.waited.count()},
                   {"blockers", blockers_json(blockers)},
                   {"notes", blockers_json(gate.notes)}},
                  error);
}

std::string restore_json(std::span<const std::string> restored, const std::optional<Error>& error) {
  return document({{"restored", Json::array_t{restored.begin(), restored.end()}}}, error);
}

std::string error_json(const Error& error) { return document(Json::object(), error); }

std::string reports_json(std::span<const std::string> summaries, int exit_code) {
  Json runs = Json::array();
  for (const auto& summary : summaries) runs.push_back(Json::parse(summary, nullptr, false));
  return document({{"exit_code", exit_code}, {"runs", runs}}, std::nullopt);
}

}  // namespace gputare
