#pragma once

#include <span>
#include <string>
#include <vector>

#include "node/driver/amd/card.hpp"
#include "node/driver/driver.hpp"

// The files through which a card's settings are changed, with errors for people.

namespace gputare::amd {

struct Write {
  Attribute attribute;
  std::string line;
};

using Writes = std::vector<Write>;

/// Its trimmed text.
ChangeResult<std::string> read_control(const Card& card, const Attribute& attribute);

/// One after the other, up to the first that fails.
ChangeResult<> write_controls(std::span<const Write> writes);

/// The same writes, as a user would type them.
std::string shell_command(std::span<const Write> writes);

/// The driver took `written`, and shows `read`.
tl::unexpected<ChangeFailure> did_not_take(const std::string& written, const std::string& read);

}  // namespace gputare::amd
