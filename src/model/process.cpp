#include "model/process.hpp"

#include <fmt/format.h>

#include "base/quantity_text.hpp"
#include "base/text.hpp"

namespace gputare {

std::string describe(const GpuProcess& process) {
  std::vector<std::string> details;
  if (process.facts) {
    if (!process.facts->name.empty()) details.push_back(process.facts->name);
    if (process.facts->user) details.push_back("user " + *process.facts->user);
  }
  switch (process.lookup) {
    case Lookup::found: break;
    case Lookup::exited: details.emplace_back("exiting"); break;
    case Lookup::hidden: details.emplace_back("hidden from us in /proc"); break;
    case Lookup::other_namespace: details.emplace_back("outside our PID namespace, or exited"); break;
  }
  details.push_back(process.memory ? to_text(*process.memory) : "size unknown");
  const int pid = process.facts ? process.facts->id.pid : process.driver_pid;
  return printable(fmt::format("pid {} ({})", pid, join(details, ", ")));
}

}  // namespace gputare
