#include "record/model/message.hpp"

#include <fmt/format.h>

#include "base/quantity_text.hpp"

namespace gputare {

Error hung_call_error(std::string_view call, Seconds age) {
  if (call.starts_with(daemon_list_call))
    return {fmt::format("gputare daemon has not answered {} after {}", call, to_text(age)),
            "have an administrator look at the daemon's log, and for GPU errors in the host's dmesg"};
  auto what = fmt::format("the driver hangs: {} has not returned after {}", call, to_text(age));
  if (call == driver_start_call)
    return {std::move(what),
            fmt::format("look for GPU errors in dmesg. If its start is only slow, {}, or raise "
                        "--driver-start-timeout",
                        persistence_advice)};
  return {std::move(what),
          "look for GPU errors in dmesg; a hung driver needs a reset or a reboot. "
          "If it is only slow, raise --driver-timeout"};
}

}  // namespace gputare
