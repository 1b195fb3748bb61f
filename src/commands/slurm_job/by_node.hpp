#pragma once

#include <map>
#include <string>
#include <vector>

namespace gputare {

/// Texts from many nodes, each told once with the nodes that had it.
class ByNode {
 public:
  struct Group {
    std::string text;
    std::vector<std::string> nodes;
    /// Of a message: the first node's further lines, and whether another's differ.
    std::string sequel;
    bool sequel_differs = false;
  };

  void add(const std::string& node, const std::string& text);
  /// The same of each message in text that was meant for standard error. Messages that differ only in their
  /// next step, which may name a GPU, count as one.
  void add_messages(const std::string& node, std::string_view text);

  [[nodiscard]] const std::vector<Group>& groups() const { return groups_; }

  /// "gputare: n[1-4]: WHAT", for the first few.
  [[nodiscard]] std::string as_messages() const;
  /// Each text indented, under its nodes' names.
  [[nodiscard]] std::string as_sections() const;

 private:
  std::vector<Group> groups_;
  std::map<std::string, std::size_t> group_by_text_;
};

}  // namespace gputare
