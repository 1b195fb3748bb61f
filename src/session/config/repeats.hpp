#pragma once

#include <vector>

#include "session/config/layers.hpp"

namespace gputare {

/// The flags of one command line, or the items of one config key, as they are to be applied. The uses of a
/// flag that adds up become one. It fails where a use would drop an earlier one's value.
Result<std::vector<Flags::Use>> combine_repeats(const std::vector<Flags::Use>& uses);

/// The error for two flags, as typed, of which only one can hold.
Error contradiction_between(std::string_view first, std::string_view second);

}  // namespace gputare
