#pragma once

#include <optional>
#include <string>
#include <vector>

#include "config/options.hpp"

namespace gputare {

/// What was typed on the command line.
struct Flags {
  struct Use {
    const Option* option;
    std::string value;
  };

  std::optional<Path> config;
  std::vector<Use> uses;
};

/// Applies, each over the last: the user's config file, the environment, the flags.
Result<> apply_user_layers(const Flags& flags, Options& options);

/// The defaults, the site's config file, then the user's layers.
Result<Options> resolve_options(const Flags& flags);

}  // namespace gputare
