#include "config/flags/compare.hpp"

#include "config/values.hpp"

namespace gputare {

std::span<const Option> compare_flags() { return {}; }

}  // namespace gputare
