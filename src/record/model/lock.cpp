#include "record/model/lock.hpp"

#include <fmt/format.h>

#include "base/quantity_text.hpp"
#include "base/text.hpp"

namespace gputare {

std::string to_text(const GpuSettings& settings) {
  std::vector<std::string> parts;
  if (settings.clock) {
    parts.push_back(to_text(*settings.clock));
  } else if (settings.named_clock) {
    parts.push_back(fmt::format("the {} clock", name_of(*settings.named_clock)));
  }
  if (settings.memory_clock) parts.push_back("memory " + to_text(*settings.memory_clock));
  if (settings.power_limit) parts.push_back(to_text(*settings.power_limit));
  if (settings.vboost) parts.push_back(fmt::format("vboost {}", *settings.vboost));
  return parts.empty() ? "unknown settings" : join(parts, ", ");
}

}  // namespace gputare
