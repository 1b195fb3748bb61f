#pragma once

#include <map>
#include <string>
#include <vector>

#include "commands/slurm_job/protocol.hpp"

namespace gputare {

/// Collects texts from many nodes, so that each text is printed once with the nodes that had it.
class ByNode {
 public:
  struct Group {
    std::string text;
    std::vector<std::string> nodes;
    /// For a message, `sequel` is the first node's further lines, and `sequel_differs` says that another
    /// node's differ.
    std::string sequel;
    bool sequel_differs = false;
  };

  void add(const std::string& node, const std::string& text);
  /// Adds each message of a text that was meant for standard error. Messages that differ only in their next
  /// step, which may name a GPU, count as one.
  void add_messages(const std::string& node, std::string_view text);

  [[nodiscard]] const std::vector<Group>& groups() const { return groups_; }

  /// Formats the first few texts as "gputare: n[1-4]: WHAT".
  [[nodiscard]] std::string as_messages() const;
  /// Formats each text indented, under its nodes' names.
  [[nodiscard]] std::string as_sections() const;

 private:
  std::vector<Group> groups_;
  std::map<std::string, std::size_t> group_by_text_;
};

struct NamedOutput {
  std::string node;
  NodeOutput output;
};

/// Merges the nodes' JSON documents into one of the same shape. Their lists are joined, and each object in a
/// list gains "node". The list "nodes" has each node's exit code and other values, and "error" is the first
/// node's error.
std::string merged_json(const std::vector<NamedOutput>& outputs);

}  // namespace gputare
