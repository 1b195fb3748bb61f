#include "sim/work/witness.hpp"

#include <nlohmann/json.hpp>

#include "base/os/files.hpp"
#include "sim/model/physics.hpp"

namespace gputare::sim {
namespace {

/// The share of its speed that the client loses to whatever `remove` takes off the node.
double cost_of(const Node& node, const Client& client, const auto& remove) {
  Node without = node;
  remove(without);
  const double unhindered = speed(without, client);
  return unhindered > 0 ? 1 - speed(node, client) / unhindered : 0;
}

nlohmann::json circumstances(const Node& node, const Client& client) {
  auto events = nlohmann::json::object();
  const auto add = [&](const auto& cause) {
    if ((cause.gpus.bits & client.gpus.bits) == 0) return;
    events[cause.id.c_str()] = cost_of(node, client, [&](Node& without) {
      const auto is_it = [&](const auto& each) { return each.id.view() == cause.id.view(); };
      without.conditions.erase_if(is_it);
      without.clients.erase_if(is_it);
    });
  };
  for (const Event& event : node.conditions) add(event);
  for (const Client& other : node.clients) {
    if (other.tenant && other.alive) add(other);
  }
  const double lock = cost_of(node, client, [](Node& without) {
    for (Gpu& gpu : without.gpus) gpu.settings.lock.reset();
  });
  return {{"working", client.load.busy > 0}, {"lock", lock}, {"events", events}};
}

}  // namespace

std::jthread witness(const SharedNode& shared, int key, UniqueFd log) {
  return std::jthread([&shared, key, log = std::move(log)](const std::stop_token& stop) {
    const auto append = [&](nlohmann::json line, double seconds) {
      line["client"] = key;
      line["seconds"] = seconds;
      const auto text = line.dump(-1, ' ', true, nlohmann::json::error_handler_t::replace);
      static_cast<void>(write_all(log.get(), text + '\n'));
    };
    nlohmann::json last;
    Client client;
    while (client.alive) {
      const std::uint32_t revision = shared.revision();
      const auto node = shared.read();
      if (!node) return;
      const Client* found = std::ranges::find(node->clients, key, &Client::key);
      if (found != node->clients.end()) client = *found;
      if (found == node->clients.end() || stop.stop_requested()) client.alive = false;
      if (!client.alive) client.load = {};
      if (auto now = circumstances(*node, client); now != last) {
        append(now, node->now);
        last = std::move(now);
      }
      if (client.alive) shared.wait_for_change(revision, std::chrono::seconds(1));
    }
  });
}

}  // namespace gputare::sim
