#include "sim/node/boot.hpp"

#include <sys/socket.h>

#include "sim/model/pids.hpp"
#include "sim/node/node_folder.hpp"

namespace gputare::sim {
namespace {

Result<UniqueFd> listen_on(const Folder& folder) {
  UniqueFd listener(::socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  const sockaddr_un address = socket_address(folder);
  if (!listener || ::bind(listener.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
      ::listen(listener.get(), SOMAXCONN) != 0) {
    return fail("cannot make the node's socket: " + last_error().value().text());
  }
  return listener;
}

Result<std::unique_ptr<amdgpu::Sysfs>> make_sysfs(const Folder& folder, const Scenario& scenario,
                                                  BootedNode& booted) {
  if (scenario.node.driver.vendor != Vendor::amd) {
    // The little that an NVIDIA node has there never changes.
    if (auto written = amdgpu::write_plain_files(folder.sysfs(), *booted.shared); !written) return written;
    return nullptr;
  }
  if (scenario.sysfs != SysfsKind::files) {
    auto fuse = amdgpu::mount_fuse(folder.sysfs(), *booted.shared, scenario.shared);
    if (fuse) booted.shared->write([](Node& node) { node.driver.fuse = true; });
    if (fuse || scenario.sysfs == SysfsKind::fuse) return fuse;
    booted.no_fuse = fuse.error();
  }
  return amdgpu::write_plain_files(folder.sysfs(), *booted.shared);
}

}  // namespace

Result<BootedNode> boot(const Folder& folder, const Scenario& scenario, const Library& library) {
  if (const auto furnished = furnish(folder, scenario, library); !furnished) return fail(furnished.error());
  auto counted = library.calls();
  counted.insert(counted.end(), {"dcgmConnect_v2", "dcgmDisconnect", "dcgmStartEmbedded", "dcgmStopEmbedded",
                                 "dcgmWatchFields"});
  auto shared = SharedNode::create(folder.model(), scenario.node, counted);
  if (!shared) return fail("cannot map a file in " + folder.root.string(), "free some space, or set TMPDIR");
  shared->write([](Node& node) { node.pid_namespace = own_pid_namespace(); });

  BootedNode booted{.shared = std::make_unique<SharedNode>(std::move(*shared))};
  auto listener = listen_on(folder);
  if (!listener) return fail(listener.error());
  auto sysfs = make_sysfs(folder, scenario, booted);
  if (!sysfs) return fail(sysfs.error());
  booted.server = std::make_unique<Server>(folder, *booted.shared, std::move(*listener), std::move(*sysfs),
                                           Playback(scenario.replay));
  for (const Event& event : scenario.timeline) {
    if (const auto scheduled = booted.server->schedule(event); !scheduled) return fail(scheduled.error());
  }
  booted.server->catch_up();
  if (const auto opened = scenario.shared ? open_to_others(folder) : Result<>(); !opened)
    return fail(opened.error());
  return booted;
}

}  // namespace gputare::sim
