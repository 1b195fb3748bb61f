#include "commands/slurm_job/node_outputs.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <span>

#include "base/json_limits.hpp"
#include "base/node_list.hpp"
#include "base/text.hpp"
#include "output/json.hpp"

namespace gputare {
namespace {

constexpr std::string_view message_mark = "gputare: ";
constexpr std::size_t most_messages = 20;

std::string indented(std::string_view text) {
  std::string lines;
  for (const auto line : split(text, '\n'))
    if (!line.empty()) lines += fmt::format("  {}\n", printable(line));
  return lines;
}

// The nodes' documents are read and merged, which takes a tree of values.
using Json = nlohmann::ordered_json;

Json on_node(const std::string& node, const Json& item) {
  if (!item.is_object()) return item;
  Json placed{{"node", node}};
  placed.update(item);
  return placed;
}

// Merges one node's value into the job's. The job is "simulated" if any node is, and any other flag is true
// only if it is true on every node.
void merge_value(Json& whole, const std::string& key, const Json& value) {
  if (whole.is_boolean() && value.is_boolean()) {
    whole =
        key == "simulated" ? whole.get<bool>() || value.get<bool>() : whole.get<bool>() && value.get<bool>();
  } else if (whole.is_null()) {
    whole = value;
  }
}

}  // namespace

void ByNode::add(const std::string& node, const std::string& text) {
  if (text.empty()) return;
  const auto [found, is_new] = group_by_text_.emplace(text, groups_.size());
  if (is_new) groups_.push_back({text});
  groups_[found->second].nodes.push_back(node);
}

void ByNode::add_messages(const std::string& node, std::string_view text) {
  while (!text.empty()) {
    if (text.starts_with(message_mark)) text.remove_prefix(message_mark.size());
    const auto message = text.substr(0, text.find(fmt::format("\n{}", message_mark)));
    const std::string head{trim(message.substr(0, message.find('\n')))};
    const auto sequel = trim(message.substr(std::min(message.find('\n'), message.size())));
    if (!head.empty()) {
      add(node, head);
      Group& group = groups_[group_by_text_.at(head)];
      if (group.nodes.size() == 1) group.sequel = sequel;
      group.sequel_differs = group.sequel_differs || group.sequel != sequel;
    }
    text.remove_prefix(std::min(message.size() + 1, text.size()));
  }
}

std::string ByNode::as_messages() const {
  std::string text;
  for (const auto& group : std::span{groups_}.first(std::min(groups_.size(), most_messages))) {
    const auto whose =
        group.sequel_differs ? fmt::format(" (for {}; likewise for the others)", group.nodes.front()) : "";
    text += fmt::format("{}{}: {}\n{}", message_mark, node_list(group.nodes), printable(group.text),
                        indented(group.sequel + whose));
  }
  if (groups_.size() > most_messages)
    text +=
        fmt::format("{}and {} more messages from the nodes\n", message_mark, groups_.size() - most_messages);
  return text;
}

std::string ByNode::as_sections() const {
  std::string text;
  for (const auto& group : groups_)
    text += fmt::format("{}:\n{}", node_list(group.nodes), indented(group.text));
  return text;
}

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
  return output::document(output::Json::from_text(whole.dump()));
}

}  // namespace gputare
