#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/os/files.hpp"
#include "record/model/validation.hpp"

// dcgmproftester's flags. Their order matters, so they stand apart from the table in
// session/config/options.cpp.

namespace gputare::validate {

struct WantedTrial {
  /// Without its GPUs.
  Trial trial;
  /// As -i gave them. Nothing: the run's.
  std::optional<std::string> gpus;
};

struct ValidateOptions {
  std::vector<WantedTrial> trials;
  std::optional<Path> log_file;
  /// The log gets every reading, not just the results.
  bool logs_readings = true;
  std::vector<Error> warnings;
};

/// Moves these flags, with their values, out of `words`. `takes_a_value` knows the other flags.
std::vector<std::string> take_own_flags(std::vector<std::string>& words,
                                        bool (*takes_a_value)(std::string_view));

Result<ValidateOptions> parse_options(std::span<const std::string> words);

struct FlagHelp {
  std::string_view letter;
  std::string_view name;
  std::string_view value_name;
  std::string_view text;
};
std::vector<FlagHelp> own_flags_help();

}  // namespace gputare::validate
