#include "sim/node/server.hpp"

#include <fmt/format.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <cerrno>
#include <cmath>
#include <csignal>

#include "base/os/child_process.hpp"
#include "base/overloaded.hpp"
#include "base/quantity_text.hpp"
#include "sim/model/changes.hpp"
#include "sim/model/physics.hpp"
#include "sim/node/tenant.hpp"

namespace gputare::sim {
namespace {

constexpr double longest_sleep = 3600;
/// How often to look for the command where the kernel has no pidfd (before 5.3).
constexpr double fallback_sleep = 0.1;

GpuSet gpus_of_work(const Node& node) {
  GpuSet gpus;
  for (const Client& client : node.clients) {
    if (!client.tenant && client.alive) gpus.bits |= client.gpus.bits;
  }
  return gpus;
}

Result<> check_memory(const Node& node, GpuSet gpus, std::uint64_t bytes) {
  for (unsigned gpu = 0; gpu < node.gpu_count(); ++gpu) {
    const Spec& spec = node.gpus[gpu].spec();
    if (!gpus.has(gpu) || spec.memory_bytes == 0) continue;
    const std::uint64_t free = spec.memory_bytes - spec.driver_bytes - memory_used(node, gpu);
    if (bytes <= free) continue;
    return fail(
        fmt::format("out of memory: GPU {} has {} free", gpu, to_text(Bytes{static_cast<double>(free)})));
  }
  return {};
}

Result<> check_room(const Node& node, const Client& client) {
  if (node.clients.full()) return fail(fmt::format("a node takes at most {} processes", node.clients.size()));
  return check_memory(node, client.gpus, client.memory_bytes);
}

}  // namespace

Server::Server(Folder folder, SharedNode& shared, UniqueFd listener, std::unique_ptr<amdgpu::Sysfs> sysfs,
               Playback playback)
    : folder_(std::move(folder)),
      shared_(shared),
      listener_(std::move(listener)),
      sysfs_(std::move(sysfs)),
      playback_(std::move(playback)) {}

Result<int> Server::schedule(const Event& event) {
  if (sysfs_ && !sysfs_->can_show(event)) {
    return fail(
        fmt::format("the event '{}' needs FUSE, and this node's sysfs is plain files", event.id.view()));
  }
  if (event.delay == 0 && !event.after_work) return begin_event(event);
  timeline_.add(event, shared_.now());
  return 0;
}

Result<int> Server::begin_event(Event event) {
  if (event.on_gpus_of_work) {
    event.gpus = gpus_of_work(node());
    if (event.gpus.empty()) return fail("gpu=work names no GPU, since no work is running");
  }
  if (event.kind == EventKind::tenant) return begin_tenant(event);
  if (node().conditions.full() && event.kind != EventKind::end)
    return fail(fmt::format("a node takes at most {} events at once", node().conditions.size()));
  shared_.write([&](Node& changing) { begin(changing, event); });
  return 0;
}

Result<int> Server::begin_tenant(const Event& event) {
  Client tenant = event.tenant;
  tenant.tenant = true;
  tenant.id = event.id;
  tenant.gpus = event.gpus;
  if (const auto room = check_room(node(), tenant); !room) return fail(room.error());
  auto process = spawn_tenant(folder_, node(), tenant);
  if (!process) return fail(process.error());
  tenant.key = ++last_key_;
  if (tenant.pid == 0) tenant.pid = process->pid;
  Peer& peer =
      peers_.emplace_back(Peer{.socket = std::move(process->socket), .pid = process->pid, .is_tenant = true});
  if (tenant.alive) {
    peer.key = tenant.key;
  } else {
    drop(peer);
  }
  shared_.write([&](Node& changing) {
    if (event.duration) tenant.until = changing.now + *event.duration;
    changing.clients.push_back(tenant);
  });
  return tenant.pid;
}

Result<int> Server::attach(Peer& peer, Client client) {
  shared_.write(expire);
  if (const auto room = check_room(node(), client); !room) return fail(room.error());
  peer.key = client.key = ++last_key_;
  client.pid = peer.pid;
  shared_.write([&](Node& changing) { changing.clients.push_back(client); });
  timeline_.work_started(node().now);
  playback_.work_started(node().now);
  return client.key;
}

Result<int> Server::hold(const Peer& peer, std::uint64_t bytes) {
  const Client* const client = std::ranges::find(node().clients, peer.key, &Client::key);
  if (client == node().clients.end()) return fail("the link has no client");
  if (bytes > client->memory_bytes) {
    const auto room = check_memory(node(), client->gpus, bytes - client->memory_bytes);
    if (!room) return fail(room.error());
  }
  shared_.write([&](Node& changing) {
    std::ranges::find(changing.clients, peer.key, &Client::key)->memory_bytes = bytes;
  });
  return 0;
}

Result<int> Server::handle(Peer& peer, const Request& request) {
  Result<int> result = 0;
  std::visit(
      Overloaded{
          [&](CatchUp) {},
          [&](OpenDriver) { peer.has_driver_open = true; },
          [&](Leave) { leave(peer); },
          [&](const Client& client) { result = attach(peer, client); },
          [&](const Event& event) { result = schedule(event); },
          [&](const Change& change) { shared_.write([&](Node& changing) { apply(changing, change); }); },
          [&](const Holding& holding) { result = hold(peer, holding.bytes); },
          [&](const Load& load) {
            const auto change = [&](Node& changing) { set_load(changing, peer.key, load); };
            load.seconds ? shared_.write_launch(change) : shared_.write(change);
          },
      },
      request);
  return result;
}

void Server::accept_peer() {
  UniqueFd socket(::accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
  ucred credentials{};
  socklen_t size = sizeof credentials;
  if (!socket || ::getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &credentials, &size) != 0) return;
  peers_.push_back({.socket = std::move(socket), .pid = credentials.pid});
}

void Server::answer(Peer& peer) {
  Request request;
  if (::recv(peer.socket.get(), &request, sizeof request, MSG_DONTWAIT) != sizeof request) {
    drop(peer);
    return;
  }
  const Result<int> result = handle(peer, request);
  catch_up();
  Reply reply{.value = result.value_or(0)};
  if (!result) reply.error = decltype(reply.error)(result.error().what);
  ::send(peer.socket.get(), &reply, sizeof reply, MSG_NOSIGNAL | MSG_DONTWAIT);
}

void Server::leave(Peer& peer) {
  if (peer.key != 0) shared_.write([&](Node& changing) { client_exited(changing, peer.key); });
  peer.key = 0;
  peer.has_driver_open = false;
  shut_down_unused_gpus();
}

void Server::drop(Peer& peer) {
  if (peer.is_tenant) {
    ::kill(peer.pid, SIGKILL);
    ::waitpid(peer.pid, nullptr, 0);
  }
  peer.socket.reset();
  leave(peer);
}

void Server::shut_down_unused_gpus() {
  if (std::ranges::any_of(peers_, &Peer::has_driver_open)) return;
  for (unsigned gpu = 0; gpu < node().gpu_count(); ++gpu) {
    const bool in_use =
        std::ranges::any_of(node().clients, [&](const Client& client) { return client.gpus.has(gpu); });
    if (!in_use && !node().gpus[gpu].settings.persistence)
      shared_.write([&](Node& changing) { restore_defaults(changing, gpu); });
  }
}

void Server::catch_up() {
  if (next_expiry(node()).value_or(INFINITY) <= shared_.now()) shared_.write(expire);
  if (playback_.next_due().value_or(INFINITY) <= shared_.now())
    shared_.write([&](Node& changing) { playback_.catch_up(changing); });
  // A timed event that finds no room, or no work to strike, does not happen: nobody waits for an answer.
  while (const auto event = timeline_.take_due(shared_.now())) static_cast<void>(begin_event(*event));
  for (Peer& peer : peers_) {
    const auto lives = [&](const Client& client) { return client.key == peer.key && client.alive; };
    if (peer.is_tenant && peer.socket && std::ranges::none_of(node().clients, lives)) drop(peer);
  }
  if (sysfs_) sysfs_->serve();
}

std::optional<double> Server::next_due() const {
  std::optional<double> first;
  for (const auto due : {next_expiry(node()), timeline_.next_due(), playback_.next_due(),
                         sysfs_ ? sysfs_->next_due() : std::nullopt}) {
    if (due) first = std::min(*due, first.value_or(*due));
  }
  return first;
}

void Server::serve_while_alive(pid_t command) {
  enum Slot : std::size_t { command_slot, listener_slot, sysfs_slot, first_peer_slot };
  const UniqueFd command_fd = open_process(command);
  while (command_fd || ::kill(command, 0) == 0 || errno == EPERM) {
    peers_.remove_if([](const Peer& peer) { return !peer.socket; });
    std::vector<pollfd> watched{
        {command_fd.get(), POLLIN}, {listener_.get(), POLLIN}, {sysfs_ ? sysfs_->descriptor() : -1, POLLIN}};
    for (const Peer& peer : peers_) watched.push_back({peer.socket.get(), POLLIN});
    const double sleep = std::clamp(next_due().value_or(INFINITY) - shared_.now(), 0.0,
                                    command_fd ? longest_sleep : fallback_sleep);
    ::poll(watched.data(), watched.size(), static_cast<int>(std::ceil(sleep * 1e3)));
    if (watched[command_slot].revents != 0) return;

    // Hang-ups go first, so that no answer is older than a death which the asker has seen.
    for (const int wanted : {POLLHUP, POLLIN}) {
      auto peer = peers_.begin();
      for (std::size_t slot = first_peer_slot; slot < watched.size(); ++slot, ++peer) {
        if ((watched[slot].revents & wanted) != 0 && peer->socket) answer(*peer);
      }
    }
    if (watched[listener_slot].revents != 0) accept_peer();
    catch_up();
  }
}

}  // namespace gputare::sim
