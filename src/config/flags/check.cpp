#include "config/flags/check.hpp"

#include "config/values.hpp"

namespace gputare {

std::span<const Option> check_flags() { return {}; }

}  // namespace gputare
