#include "node/keeper/daemon_link.hpp"

#include <fcntl.h>
#include <fmt/format.h>

#include <array>
#include <cerrno>

#include "base/os/link.hpp"
#include "base/quantity_text.hpp"
#include "node/driver/changing.hpp"
#include "node/driver/guarded.hpp"
#include "record/codec/codec.hpp"

namespace gputare {
namespace {

constexpr const char* see_daemons_log = "have an administrator look at: journalctl -u gputare";

/// Returns the device files that could be opened. The daemon names the other GPUs in its refusal, if it needs
/// them.
std::vector<UniqueFd> open_device_files(const KeptNode& node, const std::vector<std::string>& gpus) {
  std::vector<Path> files;
  for (const auto& gpu : gpus)
    if (auto file = node.device_file(gpu)) files.push_back(std::move(*file));
  auto opened = Guarded{[files] {
                  std::vector<UniqueFd> devices;
                  const DriverCall call{"opening the GPU's device file"};
                  for (const auto& file : files)
                    if (UniqueFd fd{::open(file.c_str(), O_RDWR | O_CLOEXEC | O_NOCTTY)})
                      devices.push_back(std::move(fd));
                  return devices;
                }}.wait(node.setup().driver_timeout);
  return opened ? std::move(*opened) : std::vector<UniqueFd>{};
}

}  // namespace

ChangeResult<DaemonLink> DaemonLink::knock(const std::string& path, Seconds limit) {
  auto socket = connect_to(path);
  if (!socket) {
    const bool absent = socket.error().code == ENOENT || socket.error().code == ECONNREFUSED;
    return deny(absent ? "none listens at " + path
                       : fmt::format("cannot connect to {}: {}", path, socket.error().text()),
                "have an administrator start it (systemctl enable --now gputare); a container needs its "
                "socket mounted");
  }
  // Only root may get the GPUs' descriptors, and only root's word that the GPUs are locked is worth anything.
  if (const auto peer = peer_credentials(socket->get()); !peer || peer->uid != 0)
    return deny(fmt::format("what listens at {} is not root's", path), "check --socket");

  DaemonLink daemon{std::move(*socket)};
  if (const auto admitted = daemon.await_reply(limit); !admitted)
    return deny(admitted.error().error.what, admitted.error().error.next_step);
  return daemon;
}

ChangeResult<DaemonLink> DaemonLink::connect(const KeptNode& node, const std::vector<std::string>& gpus) {
  auto daemon = knock(node.setup().socket, node.setup().driver_timeout);
  if (!daemon) return daemon;
  if (const auto sent = send_descriptors(daemon->interest().fd, open_device_files(node, gpus)); !sent)
    return deny("cannot show it the GPUs' devices: " + sent.error().text(), see_daemons_log);
  return daemon;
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
    return tl::make_unexpected(ChangeFailure{.error = *reply->error, .denied = reply->denied});
  }
  const auto what = closed() ? "the daemon has gone" : "the daemon has not answered after " + to_text(limit);
  link_.hang_up();
  return tl::make_unexpected(ChangeFailure{.error = {what, see_daemons_log}, .changed = true});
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
