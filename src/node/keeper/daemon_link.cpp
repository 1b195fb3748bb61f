#include "node/keeper/daemon_link.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "base/container_engine.hpp"
#include "base/os/link.hpp"
#include "base/os/user.hpp"
#include "base/quantity_text.hpp"
#include "node/driver/changing.hpp"
#include "node/driver/guarded.hpp"
#include "node/process/procfs.hpp"
#include "record/codec/codec.hpp"
#include "record/model/daemon_rules.hpp"

namespace gputare {
namespace {

/// The daemon greets a client before it starts the driver, so one that takes longer than this is stuck. A run
/// that can do without it should not wait long.
constexpr Seconds time_for_a_greeting = 5s;

std::string way_to_get_a_daemon() {
  const auto engine = own_container_engine();
  if (engine == ContainerEngine::kubernetes)
    return fmt::format(
        "have an administrator install gputare's Helm chart, and mount the daemon's socket ({})",
        words_of(engine).daemons_socket);
  std::string start = "have an administrator start gputare daemon (systemctl enable --now gputare)";
  if (!engine && in_host_pid_namespace()) return start;
  return fmt::format("{} and mount its socket ({})", start, words_of(engine).daemons_socket);
}

std::string way_to_join(unsigned group, ContainerEngine engine) {
  // In a user namespace, that number would be another group's.
  if (!in_host_user_namespace())
    return "join the daemon's group on the host, and keep it in the container (podman run --group-add "
           "keep-groups)";
  return fmt::format("join the daemon's group ({} {})", words_of(engine).group, group);
}

/// Returns the device files that could be opened. The daemon names the other GPUs in its refusal, if it needs
/// them.
std::vector<UniqueFd> open_device_files(std::vector<Path> files, Seconds limit) {
  auto opened = Guarded{[files = std::move(files)] {
                  std::vector<UniqueFd> devices;
                  const DriverCall call{"opening the GPU's device file"};
                  for (const auto& file : files)
                    if (UniqueFd fd{::open(file.c_str(), O_RDWR | O_CLOEXEC | O_NOCTTY)})
                      devices.push_back(std::move(fd));
                  return devices;
                }}.wait(limit);
  return opened ? std::move(*opened) : std::vector<UniqueFd>{};
}

}  // namespace

// A rootless container cannot tell the host's root from the host's other users. But whoever made the
// container has chosen the folder at the usual place, and only that folder's owner can have put a socket
// there.
bool speaks_as_root(unsigned uid, const Path& socket) {
  struct stat folder{};
  return uid == 0 ||
         (is_unmapped(uid) && socket == usual_daemon_socket &&
          ::stat(socket.parent_path().c_str(), &folder) == 0 && (folder.st_mode & (S_IWGRP | S_IWOTH)) == 0);
}

std::string see_daemons_log() {
  return own_container_engine() == ContainerEngine::kubernetes
             ? "have an administrator look at the log of this node's gputare pod (kubectl logs -c daemon)"
             : "have an administrator look at: journalctl -u gputare";
}

ChangeResult<DaemonLink> DaemonLink::knock(const std::string& path, Seconds limit) {
  auto socket = connect_to(path);
  if (!socket) {
    const bool absent = socket.error().code == ENOENT || socket.error().code == ECONNREFUSED;
    return deny(absent ? "none listens at " + path
                       : fmt::format("cannot connect to {}: {}", path, socket.error().text()),
                way_to_get_a_daemon());
  }
  // Only root may get the GPUs' descriptors, and only root's word that the GPUs are locked is worth anything.
  if (const auto peer = peer_credentials(socket->get()); !peer || !speaks_as_root(peer->uid, path))
    return deny(fmt::format("what listens at {} is not root's", path),
                in_host_user_namespace()
                    ? "check --socket"
                    : "mount the daemon's folder, which only root may write, at /run/gputare");

  DaemonLink daemon{std::move(*socket)};
  const auto admitted = daemon.await_reply(limit);
  if (admitted) return daemon;
  Error refusal = admitted.error().error;
  if (const auto engine = own_container_engine(); engine && daemon.missing_group_)
    refusal.next_step = way_to_join(*daemon.missing_group_, *engine);
  return deny(refusal.what, refusal.next_step);
}

ChangeResult<DaemonLink> DaemonLink::connect(const KeptNode& node, const std::vector<std::string>& gpus) {
  auto daemon = knock(node.setup().socket, node.setup().driver_timeout);
  if (!daemon) return daemon;
  std::vector<Path> files;
  for (const auto& gpu : gpus)
    if (auto file = node.device_file(gpu)) files.push_back(std::move(*file));
  return daemon->show(std::move(files), node.setup().driver_timeout).map([&] { return std::move(*daemon); });
}

Result<Link> DaemonLink::open_service(const Open& setup, const std::vector<GpuInfo>& gpus,
                                      Request::Body request) {
  std::vector<Path> files;
  for (const GpuInfo& gpu : gpus)
    if (auto file = device_file_of(gpu, setup.devfs)) files.push_back(std::move(*file));
  auto daemon = knock(setup.socket, std::min(setup.open_timeout, time_for_a_greeting));
  if (!daemon) return fail(daemon.error().error);
  // The daemon opens all of the node's GPUs, and may have to give up on one that hangs.
  const auto granted = daemon->show(std::move(files), setup.open_timeout).and_then([&] {
    return daemon->ask(std::move(request), setup.open_timeout * 2 + DriverStart::duration());
  });
  if (granted) return std::move(daemon->link_);
  if (granted.error().error.what.starts_with("the request is malformed"))
    return fail("it is of an earlier release", "have an administrator upgrade and restart gputare daemon");
  return fail(granted.error().error);
}

ChangeResult<> DaemonLink::show(std::vector<Path> device_files, Seconds limit) const {
  const auto sent = send_descriptors(interest().fd, open_device_files(std::move(device_files), limit));
  if (!sent) return deny("cannot show it the GPUs' devices: " + sent.error().text(), see_daemons_log());
  return {};
}

ChangeResult<> DaemonLink::ask(Request::Body request, Seconds limit) {
  link_.send(encode(Request{1, std::move(request)}));
  return await_reply(limit);
}

ChangeResult<> DaemonLink::await_reply(Seconds limit) {
  const Time deadline = after(BootClock::now(), limit);
  for (listen(); !reply_ && !closed() && BootClock::now() < deadline; listen()) {
    std::array wanted{interest()};
    wait_for_any(wanted, deadline);
  }
  if (const auto reply = std::exchange(reply_, std::nullopt)) {
    if (!reply->error) return {};
    missing_group_ = reply->missing_group;
    return tl::make_unexpected(ChangeFailure{.error = *reply->error, .denied = reply->denied});
  }
  const auto what = closed() ? "the daemon has gone" : "the daemon has not answered after " + to_text(limit);
  link_.hang_up();
  return tl::make_unexpected(ChangeFailure{.error = {what, see_daemons_log()}, .changed = true});
}

void DaemonLink::listen() {
  link_.flush();
  while (const auto line = link_.receive()) {
    auto message = decode_message(*line);
    if (!message) continue;
    if (auto* const reply = std::get_if<Reply>(&*message)) reply_ = std::move(*reply);
    auto* const event = std::get_if<Event>(&*message);
    if (event == nullptr) continue;
    if (auto* const locked = std::get_if<Locked>(&event->body)) locked_ = std::move(*locked);
    if (auto* const released = std::get_if<Released>(&event->body)) released_ = std::move(*released);
  }
}

}  // namespace gputare
