#pragma once

#include <optional>
#include <string>
#include <vector>

#include "session/config/option.hpp"

namespace gputare {

/// What was typed on the command line. `Flags{}` stands for a user who gives nothing, not even a config file.
struct Flags {
  OptionTable table;
  std::optional<Path> config;
  /// The config file's text, where it was read on another node.
  std::optional<std::string> config_text;
  std::vector<FlagUse> uses;

  /// What was given for a flag. For a flag that can be repeated, this is the last value.
  [[nodiscard]] std::optional<std::string> value_of(std::string_view name) const;
};

inline constexpr const char* site_config = "/etc/gputare/config.toml";

/// The file that --config names, or else GPUTARE_CONFIG.
std::optional<Path> users_config(const Flags& flags);

/// What the user gave to the supervisor of a Slurm job, as it applies on one of the nodes.
Flags flags_for_a_node(OptionTable table, const TypedOptions& typed);

/// Applies, each over the last: the user's config file, the environment, the flags.
Result<> apply_user_layers(const Flags& flags, Options& options);

/// Applies the site's config file, and then the user's layers.
Result<> apply_all_layers(const Flags& flags, Options& options);

/// Applies every setting of all layers that is valid, for a command that must go on despite a mistake.
void apply_sound_settings(const Flags& flags, Options& options);

/// Applies all layers for the commands that restore settings, which a mistake in a config file must not stop.
/// It warns of such a mistake, and returns whether there was one. A wrong flag is still an error: without its
/// --gpus, a restore would reach further than was meant.
Result<bool> apply_despite_config(const Flags& flags, Options& options);

template <class Own = Options>
Result<Own> resolve_options(const Flags& flags) {
  Own options;
  return apply_all_layers(flags, options).map([&] { return options; });
}

template <class Own = Options>
Own salvage_options(const Flags& flags) {
  Own options;
  apply_sound_settings(flags, options);
  return options;
}

}  // namespace gputare
