#include "sim/model/faults.hpp"

#include <fnmatch.h>

namespace gputare::sim {

bool matches(const char* pattern, const std::string& target) {
  for (std::size_t start = 0;; ++start) {
    if (::fnmatch(pattern, target.c_str() + start, FNM_PATHNAME) == 0) return true;
    start = target.find('/', start);
    if (start == std::string::npos) return false;
  }
}

Faults faults_of(const Node& node, const std::string& target, std::optional<unsigned> gpu, Access access) {
  Faults faults;
  for (const Event& event : node.conditions) {
    const bool on_gpu = gpu ? event.gpus.has(*gpu) : event.gpus == node.all_gpus();
    const bool on_access = event.access == Access::both || event.access == access;
    if (event.pattern.empty() || !on_gpu || !on_access || !matches(event.pattern.c_str(), target)) continue;
    if (event.kind == EventKind::fail) faults.code = event.code;
    if (event.kind == EventKind::garbage) faults.garbage = event.text.view();
    faults.delay_seconds += event.slowness;
    faults.hang |= event.kind == EventKind::hang;
    faults.unkillable |= event.unkillable;
    faults.ignore |= event.kind == EventKind::ignore;
    faults.crash |= event.kind == EventKind::crash;
  }
  return faults;
}

}  // namespace gputare::sim
