#include "config/flags/sweep.hpp"

#include "config/values.hpp"

namespace gputare {

std::span<const Option> sweep_flags() { return {}; }

}  // namespace gputare
