#pragma once

#include <optional>
#include <string>
#include <vector>

// CLI11 is slow to compile, so the one file that has it includes none of our other headers.

namespace gputare {

struct KnownFlag {
  /// Such as "-g,--gpus".
  std::string names;
  bool takes_a_value = true;
};

struct FlagScan {
  /// What was given for each of the known flags, in their order.
  std::vector<std::vector<std::string>> values;
  std::vector<std::string> unknown;
  bool wants_help = false;
  std::optional<std::string> error;
};

FlagScan scan_flags(const std::vector<KnownFlag>& known, std::vector<std::string> arguments);

}  // namespace gputare
