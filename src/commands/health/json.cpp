#include "output/json.hpp"

#include "base/commit.hpp"
#include "base/overloaded.hpp"
#include "base/version.hpp"
#include "commands/health/check.hpp"
#include "commands/health/doctor.hpp"
#include "commands/health/snapshot.hpp"

namespace gputare::health {
namespace {

using output::array_of, output::Json, output::or_null;

Json gpu_json(const GpuSnapshot& gpu) {
  const GpuInfo& info = gpu.state.info;
  Json json{{"index", info.index},
            {"uuid", or_null(info.uuid)},
            {"vendor", name_of(info.vendor)},
            {"name", or_null(info.name)},
            {"pci_bus_id", or_null(info.pci_address)},
            {"error", or_null(gpu.unread ? std::optional{gpu.unread->error} : std::nullopt)}};
  Json missing = Json::object();
  const Overloaded to_json{[](double number) { return output::number(number); },
                           [](const auto& other) { return Json(other); }};
  for (const auto& [key, value] : readings_of(gpu)) {
    json.add(key, value ? std::visit(to_json, *value) : Json());
    if (!value) missing.add(key, name_of(value.error()));
  }
  json.add("missing", missing);
  return json;
}

}  // namespace

std::string check_json(const NodeSnapshot& snapshot, const std::vector<HealthFinding>& findings) {
  const auto finding_json = [](const HealthFinding& finding) -> Json {
    return {{"state", name_of(finding.state)},
            {"check", or_null(finding.check)},
            {"gpu", or_null(finding.gpu)},
            {"message", finding.text.what},
            {"next_step", or_null(finding.text.next_step)}};
  };
  const HealthState state = worst_of(findings);
  return output::document({{"state", name_of(state)},
                           {"exit_code", exit_code_of(state)},
                           {"summary", headline(snapshot, findings)},
                           {"simulated", is_simulated(snapshot.hello)},
                           {"findings", array_of(findings, finding_json)},
                           {"gpus", array_of(snapshot.gpus, gpu_json)}});
}

std::string doctor_json(const Diagnosis& diagnosis) {
  const auto item_json = [](const Item& item) -> Json {
    return {{"topic", item.topic},
            {"state", name_of(item.severity)},
            {"gpus", item.gpus},
            {"message", item.found},
            {"next_step", or_null(item.next_step)}};
  };
  Json variables = Json::object();
  for (const auto& [name, value] : diagnosis.variables) variables.add(name, value);
  const Hello& hello = diagnosis.snapshot.hello;
  return output::document({{"version", version},
                           {"commit", source_commit()},
                           {"distribution", diagnosis.distribution},
                           {"kernel", diagnosis.kernel},
                           {"libc", diagnosis.libc},
                           {"user", diagnosis.user},
                           {"simulated", is_simulated(hello)},
                           {"variables", variables},
                           {"findings", array_of(diagnosis.items, item_json)},
                           {"drivers", array_of(hello.drivers, output::driver_json)},
                           {"gpus", array_of(diagnosis.snapshot.gpus, gpu_json)}});
}

}  // namespace gputare::health
