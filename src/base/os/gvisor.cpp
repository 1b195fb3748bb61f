#include "base/os/gvisor.hpp"

#include <string>

#include "base/os/files.hpp"

namespace gputare {

bool in_gvisor() {
  // gVisor's kernel always gives this build date.
  static const bool inside =
      read_attribute("/proc/version").value_or("").find("#1 SMP Sun Jan 10 15:06:54 PST 2016") !=
      std::string::npos;
  return inside;
}

}  // namespace gputare
