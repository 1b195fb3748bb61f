#pragma once

#include <string>
#include <vector>

#include "cli/invocation.hpp"

namespace gputare {

/// A flag as the help, the manual and the shells' completions show it.
struct FlagDoc {
  /// With their dashes, the short one first.
  std::vector<std::string> spellings;
  /// Empty if it takes no value.
  std::string value_name;
  std::string group;
  std::string text;

  /// "-g, --gpus LIST".
  [[nodiscard]] std::string term() const;
};

std::vector<FlagDoc> flag_docs(const Subcommand& subcommand);

}  // namespace gputare
