#include "config/flags/monitor.hpp"

#include "config/values.hpp"

namespace gputare {

std::span<const Option> monitor_flags() { return {}; }

}  // namespace gputare
