#include "node/keeper/daemon_checks.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>

#include "base/os/user.hpp"
#include "base/quantity_text.hpp"
#include "base/text.hpp"
#include "judge/ownership/ownership.hpp"
#include "node/driver/changing.hpp"
#include "node/keeper/probe.hpp"
#include "node/keeper/process_users.hpp"
#include "node/keeper/site_limits.hpp"
#include "node/process/pid_namespace.hpp"
#include "node/process/slurm_job.hpp"

namespace gputare {
namespace {

std::string status_field(int pid, std::string_view key) {
  const auto status = read_file(fmt::format("/proc/{}/status", pid), std::size_t{1} << 20U).value_or("");
  return std::string{find_value(status, key, ':').value_or("")};
}

/// The client is a run's keeper, and names its supervisor by a PID in the client's own namespace. The claim
/// is believed only of the client, its parent or its grandparent, and is translated to the daemon's
/// namespace.
int find_supervisor(int client, int claimed) {
  int pid = client;
  for (int generation = 0; generation < 3 && pid > 0; ++generation) {
    const auto pids = status_field(pid, "NSpid");
    if (parse_integer<int>(split(pids, '\t').back()) == claimed &&
        status_field(pid, "Uid") == status_field(client, "Uid"))
      return pid;
    pid = parse_integer<int>(status_field(pid, "PPid")).value_or(0);
  }
  return client;
}

// O_PATH opens even a device that the cgroup denies, so it proves nothing. A container has its own files for
// the same devices, so devices are compared by number.
bool opens_device(const UniqueFd& descriptor, const struct stat& device) {
  const int flags = ::fcntl(descriptor.get(), F_GETFL);
  struct stat shown{};
  if (flags < 0 || (flags & O_PATH) != 0 || (flags & O_ACCMODE) != O_RDWR ||
      ::fstat(descriptor.get(), &shown) != 0)
    return false;
  return S_ISCHR(device.st_mode) ? S_ISCHR(shown.st_mode) && shown.st_rdev == device.st_rdev
                                 : shown.st_dev == device.st_dev && shown.st_ino == device.st_ino;
}

template <class T>
ChangeResult<> check_bound(std::string_view what, const std::optional<T>& value, const Bounds<T>& bounds) {
  if (value && bounds.least && *value < *bounds.least)
    return deny(fmt::format("this site allows no {} below {}", what, to_text(*bounds.least)),
                fmt::format("ask for {} or more", to_text(*bounds.least)));
  if (value && bounds.most && *value > *bounds.most)
    return deny(fmt::format("this site allows no {} above {}", what, to_text(*bounds.most)),
                fmt::format("ask for {} or less", to_text(*bounds.most)));
  return {};
}

}  // namespace

DaemonClient DaemonClient::identify(Credentials peer) {
  const bool is_root = peer.uid == 0 && has_admin_capability(std::to_string(peer.pid));
  const bool is_guest = !is_root && is_contained(peer.pid);
  return {std::move(peer), is_root, is_guest};
}

std::string DaemonClient::describe() const {
  return fmt::format("user {} (uid {}, pid {})", user_name(peer.uid), peer.uid, peer.pid);
}

ChangeResult<Lock> vet_lock(Lock request, const DaemonClient& client, const DaemonRules& rules) {
  if (!is_plain_id(request.run_id) || request.gpus.empty() || !request.settings.any() ||
      request.duration.value_or(1s) <= 0s)
    return final_failure({"the request needs a run's id, GPUs, settings, and no duration or one above 0"});
  request.owner_pid = find_supervisor(client.peer.pid, request.owner_pid);
  if (client.is_root) return request;

  request.uid = client.peer.uid;
  const auto step = slurm_step_of("/proc", client.peer.pid);
  request.job_id = step && is_plain_id(step->job) ? std::optional{step->job} : std::nullopt;
  if (request.until == Until::job_ends && !request.job_id) request.until = Until::restore;
  if (const auto bounded = apply_limits(request, rules.holds); !bounded)
    return deny(bounded.error().what, bounded.error().next_step);
  return check_kinds(request.settings, rules).map([&] { return request; });
}

std::vector<std::string> proven_gpus(const KeptNode& node, const std::vector<std::string>& gpus,
                                     const std::vector<UniqueFd>& descriptors) {
  std::vector<std::string> proven;
  for (const auto& gpu : gpus) {
    const auto file = node.device_file(gpu);
    struct stat device{};
    if (file && ::stat(file->c_str(), &device) == 0 &&
        std::ranges::any_of(descriptors, [&](const UniqueFd& fd) { return opens_device(fd, device); }))
      proven.push_back(gpu);
  }
  return proven;
}

Error unproven_gpu_error() {
  return {"you have not shown that you can open the GPU's device",
          "choose a GPU that this job or container was given"};
}

ChangeResult<> check_kinds(const std::optional<GpuSettings>& settings, const DaemonRules& rules) {
  const bool all = !settings || !settings->any();
  const std::array kinds{std::pair{SettingKind::clock, all || settings->locks_clock()},
                         std::pair{SettingKind::memory_clock, all || settings->memory_clock},
                         std::pair{SettingKind::power_limit, all || settings->power_limit},
                         std::pair{SettingKind::vboost, all || settings->vboost}};
  for (const auto& [kind, wanted] : kinds)
    if (wanted && std::ranges::count(rules.allowed, kind) == 0)
      return deny(fmt::format("this site does not allow --{}", name_of(kind)), "leave that flag out");
  return {};
}

ChangeResult<> check_reset(const std::optional<GpuSettings>& settings, const DaemonRules& rules,
                           const GpuSettings& baseline) {
  return check_kinds(settings, rules).and_then([&]() -> ChangeResult<> {
    if (baseline.power_limit || (settings && settings->any() && !settings->power_limit)) return {};
    return deny(
        "it will not reset a power limit on a user's word, since the default may be above this site's cap",
        "ask root to run gputare restore, or to configure the [baseline]");
  });
}

ChangeResult<> check_bounds(const GpuSettings& asked, const GpuSettings& planned, const DaemonRules& rules) {
  const auto clock = asked.clock && !asked.named_clock ? asked.clock : planned.clock;
  if (asked.locks_clock() && !clock && (rules.clock.least || rules.clock.most))
    return deny("this site limits the clock, and the driver does not tell what that clock is",
                "give the clock in MHz");
  return check_bound("clock", clock, rules.clock)
      .and_then([&] { return check_bound("memory clock", planned.memory_clock, rules.memory_clock); })
      .and_then([&] { return check_bound("power limit", asked.power_limit, rules.power_limit); });
}

ChangeResult<> check_sites_power_limit(const GpuSettings& planned, const SettingsUndo& now,
                                       const DaemonRules& rules, const GpuSettings& baseline) {
  // The second die of a board has no limit of its own, and the first is checked.
  if (rules.power_limit.most || !now.power_limit) return {};
  const Watts most = std::min(*now.power_limit, baseline.power_limit.value_or(*now.power_limit));
  if (!planned.power_limit || *planned.power_limit <= most) return {};
  return deny(fmt::format("this site has set a power limit of {}, and allows none above it", to_text(most)),
              fmt::format("ask for {} or less, or have an administrator set max-power-limit", to_text(most)));
}

ChangeResult<> check_no_other_user(const KeptNode& node, const OpenGpu& gpu, const DaemonClient& client,
                                   const DaemonRules& rules) {
  const auto listed = node.processes(gpu);
  if (!listed) return final_failure(listed.error());
  const auto& processes = *listed;
  if (processes.is(Missing::asleep)) return {};
  if (!processes)
    return deny(fmt::format("it cannot tell who uses {} ({})", label(gpu.info), name_of(processes.error())),
                "see gputare who");
  for (const auto& process : *processes)
    if (is_another_users(process, client.peer.uid) && !matches_any(rules.harmless, process))
      return deny(fmt::format("another user's process holds {}{}", label(gpu.info),
                              client.is_guest ? "" : ": " + describe(process)),
                  "wait for it with gputare wait, or choose another GPU with --gpus");
  return {};
}

}  // namespace gputare
