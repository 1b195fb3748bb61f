#include "commands/slurm_job/merged_json.hpp"

#include "base/json_limits.hpp"
#include "output/json.hpp"

namespace gputare {
namespace {

using output::Json;

Json on_node(const std::string& node, const Json& item) {
  if (!item.is_object()) return item;
  Json placed{{"node", node}};
  placed.update(item);
  return placed;
}

// What holds for the job as a whole. A mark such as "simulated" sticks; a promise must hold everywhere.
void merge_value(Json& whole, const std::string& key, const Json& value) {
  if (whole.is_boolean() && value.is_boolean()) {
    whole =
        key == "simulated" ? whole.get<bool>() || value.get<bool>() : whole.get<bool>() && value.get<bool>();
  } else if (whole.is_null()) {
    whole = value;
  }
}

}  // namespace

std::string merged_json(const std::vector<NamedOutput>& outputs) {
  Json whole = Json::object();
  Json nodes = Json::array();
  for (const auto& [node, output] : outputs) {
    Json own{{"node", node}, {"exit_code", output.exit_code}};
    const Json document = check_json_limits(output.out) ? Json::parse(output.out, nullptr, false) : Json();
    for (auto member = document.begin(); document.is_object() && member != document.end(); ++member) {
      const auto& key = member.key();
      if (key == "schema") continue;
      if (!member->is_array()) {
        own[key] = *member;
        merge_value(whole[key], key, on_node(node, *member));
        continue;
      }
      if (!whole[key].is_array()) whole[key] = Json::array();
      for (const auto& item : *member) whole[key].push_back(on_node(node, item));
      if (!member->empty() && !member->front().is_object()) own[key] = *member;
    }
    nodes.push_back(std::move(own));
  }
  whole["nodes"] = std::move(nodes);
  return output::document(whole);
}

}  // namespace gputare
