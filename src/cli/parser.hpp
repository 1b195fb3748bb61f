#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "commands/subcommand.hpp"

namespace gputare {

/// All commands, in the order in which --help lists them.
std::span<const Subcommand> subcommands();

/// Gives null if no command has this name.
const Subcommand* find_subcommand(std::string_view name);

/// The flags of all commands, which are also the keys of a config file.
OptionTable option_table();

struct ParsedArguments {
  /// After bad usage this still has the flags that could be made out, so that --json and --summary hold.
  Invocation invocation;
  /// The help or the version, which is to be printed in place of running a command.
  std::optional<std::string> answer;
  std::optional<Error> error;
};

ParsedArguments parse_arguments(std::vector<std::string> arguments);

}  // namespace gputare
