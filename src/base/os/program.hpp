#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/os/files.hpp"
#include "base/time.hpp"

namespace gputare {

/// The first executable of that name in the absolute folders of PATH.
std::optional<Path> find_program(std::string_view name);

struct ProgramResult {
  /// The status is missing if the program had not ended by the deadline.
  std::optional<int> wait_status;
  /// The start of what the program wrote to standard output and standard error.
  std::string output;

  [[nodiscard]] bool exited_with(int status) const;
};

/// Runs `words`, of which the first is a path, in the C locale: no shell, no terminal, none of our streams.
/// At the deadline it is told to end, as far as we may signal it. `input` is its standard input, if given.
SystemResult<ProgramResult> run_program(std::vector<std::string> words, Seconds limit, int input = -1);

}  // namespace gputare
