#include "model/message.hpp"

#include <fmt/format.h>

#include "base/quantity_text.hpp"

namespace gputare {

Error hung_call_error(std::string_view call, Seconds age) {
  return {fmt::format("the driver hangs: {} has not returned after {}", call, to_text(age)),
          "look for GPU errors in dmesg; a hung driver needs a reset or a reboot. "
          "If it is only slow, raise --driver-timeout"};
}

}  // namespace gputare
