#pragma once

#include <optional>
#include <string>
#include <vector>

#include "session/config/options.hpp"

namespace gputare {

/// What was typed on the command line.
struct Flags {
  struct Use {
    const Option* option;
    std::string value;
  };

  std::optional<Path> config;
  /// That file's text, where it was read on another node.
  std::optional<std::string> config_text;
  std::vector<Use> uses;
};

inline constexpr const char* site_config = "/etc/gputare/config.toml";

/// --config, else GPUTARE_CONFIG.
std::optional<Path> users_config(const Flags& flags);

/// What the user gave to the supervisor of a Slurm job, as it applies on one of the nodes.
Flags flags_for_a_node(const TypedOptions& typed);

/// Applies, each over the last: the user's config file, the environment, the flags.
Result<> apply_user_layers(const Flags& flags, Options& options);

/// The defaults, the site's config file, then the user's layers.
Result<Options> resolve_options(const Flags& flags);

/// The same, less whatever is wrong, for a command that must go on.
Options salvage_options(const Flags& flags);

struct SalvagedOptions {
  Options options;
  /// What was wrong in a config file, as a warning.
  std::optional<Error> mistake;
};

/// For the commands that put settings back, which a mistake in a config file must not stop. A wrong flag is
/// still an error: without its --gpus, a restore would reach further than was meant.
Result<SalvagedOptions> resolve_despite_config(const Flags& flags);

}  // namespace gputare
