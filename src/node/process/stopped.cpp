#include "node/process/stopped.hpp"

#include <string>

#include "base/os/files.hpp"

namespace gputare {

bool is_stopped(int pid) {
  const auto stat = read_attribute(Path{"/proc"} / std::to_string(pid) / "stat").value_or("");
  const auto end_of_name = stat.rfind(')');
  return end_of_name != std::string::npos && stat.substr(end_of_name).starts_with(") T");
}

}  // namespace gputare
