#include "config/flags/export.hpp"

#include "config/values.hpp"

namespace gputare {

std::span<const Option> export_flags() { return {}; }

}  // namespace gputare
