#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/os/files.hpp"
#include "commands/subcommand.hpp"
#include "record/model/validation.hpp"

// dcgmproftester's flags. Their order matters, so they stand apart from the table of options.

namespace gputare::validate {

struct WantedTrial {
  /// The trial's GPUs are not filled in yet.
  Trial trial;
  /// The GPUs as -i gave them. Without -i, the trial takes all GPUs of the run.
  std::optional<std::string> gpus;
};

struct ValidateOptions {
  std::vector<WantedTrial> trials;
  std::optional<Path> log_file;
  /// Whether the log gets every reading, and not just the results.
  bool logs_readings = true;
  std::vector<Error> warnings;
};

/// Moves these flags, with their values, out of `words`. `takes_a_value` knows the other flags.
std::vector<std::string> take_own_flags(std::vector<std::string>& words,
                                        const std::function<bool(std::string_view)>& takes_a_value);

Result<ValidateOptions> parse_options(std::span<const std::string> words);

std::vector<FlagDoc> own_flag_docs();

}  // namespace gputare::validate
