#include "output/json.hpp"

#include "base/commit.hpp"
#include "base/overloaded.hpp"
#include "base/version.hpp"
#include "commands/health/check_output.hpp"
#include "commands/health/diagnosis.hpp"
#include "commands/health/readings.hpp"

namespace gputare::health {
namespace {

using output::array_of, output::Json, output::or_null;

Json gpu_json(const ExaminedGpu& gpu) {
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

std::string check_json(const Examination& examination, const std::vector<Finding>& findings) {
  const auto finding_json = [](const Finding& finding) -> Json {
    return {{"state", name_of(finding.state)},
            {"check", or_null(finding.check)},
            {"gpu", or_null(finding.gpu)},
            {"message", finding.text.what},
            {"next_step", or_null(finding.text.next_step)}};
  };
  const State state = worst_of(findings);
  return output::document({{"state", name_of(state)},
                           {"exit_code", exit_code_of(state)},
                           {"summary", headline(examination, findings)},
                           {"simulated", is_simulated(examination.hello)},
                           {"findings", array_of(findings, finding_json)},
                           {"gpus", array_of(examination.gpus, gpu_json)}});
}

std::string doctor_json(const Diagnosis& diagnosis) {
  const auto item_json = [](const Item& item) -> Json {
    return {{"topic", item.topic},
            {"state", name_of(item.standing)},
            {"gpus", item.gpus},
            {"message", item.found},
            {"next_step", or_null(item.mend)}};
  };
  Json variables = Json::object();
  for (const auto& [name, value] : diagnosis.variables) variables.add(name, value);
  const Hello& hello = diagnosis.examination.hello;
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
                           {"gpus", array_of(diagnosis.examination.gpus, gpu_json)}});
}

}  // namespace gputare::health
