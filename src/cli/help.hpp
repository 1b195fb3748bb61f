#pragma once

// The help, the manual pages and the manual's reference of flags, which are all made from the tables of
// commands and flags.

#include <string>
#include <vector>

#include "commands/subcommand.hpp"

namespace gputare {

/// A command's flags, with those of one heading together.
std::vector<FlagDoc> flag_docs(const Subcommand& subcommand);

std::string general_help();
std::string help_for(const Subcommand& subcommand);

/// Manual pages, in roff.
std::string general_manual();
std::string manual_for(const Subcommand& subcommand);

/// The text of docs/reference/flags.md.
std::string flags_reference();

std::string bash_completion();
std::string zsh_completion();

}  // namespace gputare
