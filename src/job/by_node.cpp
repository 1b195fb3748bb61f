#include "job/by_node.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/node_list.hpp"
#include "base/text.hpp"

namespace gputare {
namespace {

constexpr std::string_view message_mark = "gputare: ";
constexpr std::size_t most_messages = 20;

std::string indented(std::string_view text, std::string_view indent) {
  std::string lines;
  for (const auto line : split(text, '\n'))
    if (!line.empty()) lines += fmt::format("{}{}\n", indent, printable(line));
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
    add(node, std::string{trim(message)});
    text.remove_prefix(std::min(message.size() + 1, text.size()));
  }
}

std::string ByNode::as_messages() const {
  std::string text;
  for (std::size_t at = 0; at < std::min(groups_.size(), most_messages); ++at)
    text +=
        fmt::format("{}{}: {}", message_mark, node_list(groups_[at].nodes), indented(groups_[at].text, ""));
  if (groups_.size() > most_messages)
    text +=
        fmt::format("{}and {} more messages from the nodes\n", message_mark, groups_.size() - most_messages);
  return text;
}

std::string ByNode::as_sections() const {
  std::string text;
  for (const auto& [body, nodes] : groups_)
    text += fmt::format("{}:\n{}", node_list(nodes), indented(body, "  "));
  return text;
}

}  // namespace gputare
