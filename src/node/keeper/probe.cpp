#include "node/keeper/probe.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <linux/capability.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdint>

#include "base/os/files.hpp"
#include "base/os/user.hpp"
#include "base/text.hpp"
#include "node/driver/amd/settings.hpp"
#include "node/driver/nvidia/smi.hpp"
#include "node/keeper/daemon_link.hpp"

namespace gputare {

Result<> probe_daemon(const Path& socket, Seconds limit) {
  const auto daemon = DaemonLink::knock(socket, limit);
  return daemon ? Result<>{} : fail(daemon.error().error);
}

Result<> probe_own_privilege(const GpuInfo& gpu, const Path& sysfs) {
  if (gpu.sandboxed)
    return fail("under gVisor, root's rights and capabilities are only the sandbox's", "lock from the host");
  const char* const mend = ::geteuid() == 0 ? "lock from the host" : "run gputare with sudo";
  // NVIDIA's driver asks for CAP_SYS_ADMIN on the host, and not for uid 0.
  if (gpu.vendor == Vendor::nvidia)
    return has_admin_capability("self") && in_host_user_namespace()
               ? Result<>{}
               : fail("this process lacks the host's CAP_SYS_ADMIN", mend);
  const Path level =
      sysfs / "bus/pci/devices" / to_text(gpu.pci_address.value_or(PciAddress{})) / amd::level_file;
  if (::faccessat(AT_FDCWD, level.c_str(), W_OK, AT_EACCESS) == 0) return {};
  const SystemError error{errno};
  return fail(fmt::format("this process cannot write {} ({})", amd::level_file, error.text()),
              error.code == ENOENT ? "lock from the host" : mend);
}

Result<> probe_sudo(const GpuInfo& gpu) {
  if (gpu.vendor == Vendor::amd) return fail("sudo is a route only on NVIDIA");
  if (gpu.sandboxed) return fail("sudo does not reach outside the sandbox");
  if (::geteuid() == 0) return fail("sudo would add nothing to root's rights");
  const std::array there_and_back{
      nvidia::SettingChange{nvidia::Control::clock, gpu.top_clock.value_or(Megahertz{1000}).value},
      nvidia::SettingChange{nvidia::Control::clock}};
  const auto allowed = nvidia::prove_sudo_allows(there_and_back, gpu.uuid);
  return allowed ? Result<>{} : fail(allowed.error().error);
}

bool has_admin_capability(const std::string& process) {
  const auto status = read_file(Path{"/proc"} / process / "status", std::size_t{1} << 20U).value_or("");
  const auto bits = parse_integer<std::uint64_t>(find_value(status, "CapEff", ':').value_or(""), 16);
  return (bits.value_or(0) & (std::uint64_t{1} << CAP_SYS_ADMIN)) != 0;
}

}  // namespace gputare
