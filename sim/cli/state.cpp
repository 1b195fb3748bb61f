#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "sim/cli/commands.hpp"
#include "sim/model/identity.hpp"
#include "sim/model/physics.hpp"
#include "sim/node/connection.hpp"

namespace gputare::sim {
namespace {

using Json = nlohmann::ordered_json;

Json only_if(bool present, const Json& value) { return present ? value : Json(); }

std::string level_word(Level level) { return std::string(level_words[static_cast<std::size_t>(level)]); }

Json clients_json(const Node& node, unsigned gpu) {
  Json clients = Json::array();
  for (const Client& client : node.clients) {
    if (!client.gpus.has(gpu)) continue;
    clients.push_back({{"pid", client.pid},
                       {"name", client.name.c_str()},
                       {"tenant", client.tenant},
                       {"alive", client.alive},
                       {"memory_bytes", client.memory_bytes},
                       {"busy_ratio", client.load.busy}});
  }
  return clients;
}

Json gpu_json(const Node& node, unsigned index) {
  const Gpu& gpu = node.gpus[index];
  const Spec& spec = gpu.spec();
  const bool amd = spec.vendor == Vendor::amd;
  const OperatingPoint point = operating_point(node, index);
  const ClockRange lock = gpu.settings.lock.value_or(ClockRange{});
  Json instances = Json::array();
  for (unsigned instance = 0; instance < node.mig_instances(index); ++instance)
    instances.push_back(mig_uuid(index, instance));
  std::vector<std::string> events;
  for (const Event& event : node.conditions) {
    if (event.gpus.has(index)) events.emplace_back(event.id.view());
  }
  return {
      {"index", index},
      {"uuid", nvml_uuid(node, index)},
      {"pci_bus_id", pci_address(node, index)},
      {"model", std::string(spec.model)},
      {"name", std::string(spec.name)},
      {"ordinal", runtime_ordinal(node, index)},
      {"minor", only_if(!amd, device_minor(node, index))},
      {"card", only_if(amd, drm_card(node, index))},
      {"kfd_gpu_id", only_if(amd, kfd_gpu_id(index))},
      {"mig_uuids", instances},
      {"lock_mhz", only_if(gpu.settings.lock.has_value(), lock.max_mhz)},
      {"lock_min_mhz", only_if(gpu.settings.lock.has_value(), lock.min_mhz)},
      {"level", only_if(amd, level_word(gpu.settings.level))},
      {"memory_lock_mhz",
       only_if(gpu.settings.memory_lock_mhz.has_value(), gpu.settings.memory_lock_mhz.value_or(0))},
      {"power_limit_watts", gpu.settings.power_limit_watts},
      {"vboost", only_if(spec.max_vboost > 0, gpu.settings.vboost)},
      {"persistence", only_if(!amd, gpu.settings.persistence)},
      {"memory_total_bytes", only_if(spec.memory_bytes != 0, spec.memory_bytes)},
      {"memory_used_bytes", memory_used(node, index) + (amd ? spec.driver_bytes : 0)},
      {"busy_ratio", point.busy},
      {"clock_mhz", point.clock_mhz},
      {"power_watts", point.watts},
      {"energy_joules", gpu.joules.total()},
      {"temperature_celsius", point.forced_celsius.value_or(gpu.celsius)},
      {"clients", clients_json(node, index)},
      {"events", events},
  };
}

Json value_json(const Change& change) {
  if (!change.value) return nullptr;
  const auto whole = static_cast<unsigned>(*change.value);
  switch (change.setting) {
    case Setting::level: return level_word(static_cast<Level>(whole));
    case Setting::persistence: return whole != 0;
    case Setting::power_limit: return *change.value;
    default: return whole;
  }
}

Json node_json(const Node& node, const SharedNode& shared) {
  constexpr std::array setting_words{"lock", "memory_lock", "power_limit", "persistence", "level", "vboost"};
  const bool amd = node.driver.vendor == Vendor::amd;
  Json gpus = Json::array();
  for (unsigned gpu = 0; gpu < node.gpu_count(); ++gpu) gpus.push_back(gpu_json(node, gpu));
  Json changes = Json::array();
  for (const Change& change : node.changes) {
    changes.push_back({{"seconds", change.seconds},
                       {"gpu", change.gpu},
                       {"setting", setting_words[static_cast<std::size_t>(change.setting)]},
                       {"value", value_json(change)}});
  }
  return {
      {"schema", 1},
      {"vendor", amd ? "amd" : "nvidia"},
      {"driver", marked_version(node.driver)},
      {"sysfs", only_if(amd, node.driver.fuse ? "fuse" : "files")},
      {"seconds", node.now},
      {"gpus", gpus},
      {"changes", changes},
      {"calls", shared.call_counts()},
  };
}

}  // namespace

int state_command(Words words) {
  if (words.size() > 1) return report({"state takes no arguments", ""});
  const auto connection = Connection::open();
  if (!connection) return report(connection.error());
  const auto node = connection->read();
  if (!node) return report(node.error());
  fmt::print("{}\n",
             node_json(*node, connection->shared()).dump(2, ' ', true, Json::error_handler_t::replace));
  return 0;
}

}  // namespace gputare::sim
