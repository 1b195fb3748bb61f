#include "config/flags/figure.hpp"

#include "config/values.hpp"

namespace gputare {

std::span<const Option> figure_flags() { return {}; }

}  // namespace gputare
