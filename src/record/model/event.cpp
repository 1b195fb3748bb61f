#include "record/model/event.hpp"

#include <algorithm>

namespace gputare {

bool is_simulated(const Hello& hello) {
  return std::ranges::any_of(hello.drivers, [](const DriverInfo& driver) {
    return driver.version && driver.version->ends_with("-sim");
  });
}

}  // namespace gputare
