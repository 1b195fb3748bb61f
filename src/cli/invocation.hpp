#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "session/config/layers.hpp"

namespace gputare {

struct Invocation;

struct Subcommand {
  std::string_view name;
  command::Set set;
  std::string_view purpose;
  /// What follows the flags in its usage line.
  std::string_view operands;
  std::string_view example;
  int (*execute)(const Invocation&);
  /// Reports an error that comes before `execute`, in the form that this command's callers expect.
  int (*refuse)(const Invocation&, const Error&);
};

std::span<const Subcommand> subcommands();

struct Invocation {
  const Subcommand* subcommand = nullptr;
  Flags flags;
  /// CMD with its arguments, or records.
  std::vector<std::string> operands;
  /// Help or the version: print it and do nothing else.
  std::optional<std::string> answer;
  /// Bad usage. `flags` still has those that could be made out, so that --json and --summary hold.
  std::optional<Error> error;

  /// What was given for a flag. Of one that is repeatable, it is the last value.
  [[nodiscard]] std::optional<std::string> flag(std::string_view name) const;
};

Invocation parse_arguments(std::vector<std::string> arguments);

}  // namespace gputare
