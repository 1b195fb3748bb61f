
#include <fmt/format.h>

#include <algorithm>

#include "commands/health/diagnosis.hpp"
#include "node/keeper/probe.hpp"

namespace gputare::health {
namespace {

/// Tries the routes to privilege in the order in which a lock does. The daemon reveals its rules only by
/// refusing a lock.
Item route_item(const GpuInfo& gpu, const Result<>& daemon, const Path& sysfs) {
  const auto works = [&](std::string_view route) {
    return Item{"privilege", Severity::fine,
                fmt::format("clocks would be locked by {}{}",
                            daemon ? "the daemon, or where its rules refuse, by " : "", route)};
  };
  const auto own = probe_own_privilege(gpu, sysfs);
  if (own) return works("this process");
  const auto sudo = probe_sudo(gpu);
  if (sudo) return works("sudo nvidia-smi");
  if (daemon)
    return {"privilege", Severity::fine,
            "only the daemon could lock clocks; whether its rules allow that is not known here",
            "to find out: gputare run --lock-clocks MHZ -- true"};

  std::string mend = "for the daemon, " + daemon.error().next_step;
  for (const Error& denial : {own.error(), sudo.error()})
    if (!denial.next_step.empty()) mend += ". Or " + denial.next_step;
  return {"privilege", Severity::lacking,
          fmt::format("clocks cannot be locked: no daemon; {}; {}", own.error().what, sudo.error().what),
          mend};
}

}  // namespace

void diagnose_privilege(const CheckOptions& options, Diagnosis& diagnosis) {
  const auto daemon =
      probe_daemon(options.socket, std::min<Seconds>(options.driver_timeout, options.timeout / 5));
  diagnosis.add({"daemon", daemon ? Severity::fine : Severity::absent,
                 daemon ? fmt::format("it listens at {}, and admits this user", options.socket.native())
                        : daemon.error().what});
  // The answer is the same for all GPUs of a vendor, and sudo is slow to ask.
  for (const auto& [vendor, name] : names(Vendor{})) {
    std::vector<int> gpus;
    for (const ExaminedGpu& gpu : diagnosis.examination.gpus)
      if (gpu.state.info.vendor == vendor && !gpu.unread) gpus.push_back(gpu.state.info.index);
    if (gpus.empty()) continue;
    const GpuInfo& gpu = diagnosis.examination.hello.gpus.at(static_cast<std::size_t>(gpus.front()));
    Item route = route_item(gpu, daemon, options.sysfs);
    route.gpus = std::move(gpus);
    diagnosis.add(std::move(route));
  }
}

}  // namespace gputare::health
