#pragma once

#include <span>
#include <string>
#include <vector>

#include "node/driver/amd/card.hpp"
#include "node/driver/driver.hpp"

// The functions below read and write a card's control files, and give errors that a user can act on.

namespace gputare::amd {

struct Write {
  Attribute attribute;
  std::string line;
};

using Writes = std::vector<Write>;

/// Returns the control file's trimmed text.
ChangeResult<std::string> read_control(const Card& card, const Attribute& attribute);

/// Makes the writes in order, and stops at the first that fails.
ChangeResult<> write_controls(std::span<const Write> writes);

/// The writes as a user would type them.
std::string shell_command(std::span<const Write> writes);

/// The failure for a driver that accepted `written` but shows `read`.
tl::unexpected<ChangeFailure> did_not_take(const std::string& written, const std::string& read);

}  // namespace gputare::amd
