#include "commands/slurm_job/by_node.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "base/node_list.hpp"
#include "base/text.hpp"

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

}  // namespace gputare
