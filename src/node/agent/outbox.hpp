#pragma once

#include <map>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "base/os/link.hpp"
#include "node/agent/packer.hpp"
#include "record/model/message.hpp"

namespace gputare {

/// The agent's link to the supervisor, for all of its threads. It never blocks: when the supervisor stops
/// reading, samples are dropped first, then everything but replies, and the loss is reported afterwards.
class Outbox {
 public:
  Outbox(Link link, std::string node) : link_(std::move(link)), node_(std::move(node)) {}

  /// Sends the samples that are held back, and then `WatchStarted`.
  void start_watch(Time now, const Watch& watch);
  /// Returns false if the event was dropped.
  bool post(Time time, Event::Body body);
  /// Sends this GPU's samples that are held back, even those of a window that is not full.
  void send_all_of(const std::string& gpu);
  void reply(Reply reply);
  void beat(Heartbeat heartbeat);

  /// The latest process list of each GPU that has posted one since the last call.
  std::map<std::string, ProcessesListed> take_lists();

  std::optional<std::string> receive();
  bool closed();
  /// Sends what can be sent, and returns the descriptor to wait for.
  pollfd flush();

 private:
  void add_line(std::string_view line);
  void send(Time time, Event::Body body);
  void pack_held();
  void release_held();

  std::mutex mutex_;
  Link link_;
  std::string node_;
  std::size_t dropped_ = 0;
  /// Samples that nobody acts on at once wait here for the next heartbeat or other event. Waking the
  /// supervisor, and running the JSON code from cold caches, for each one alone costs more than reading it.
  std::vector<std::pair<Time, Event::Body>> held_;
  bool holds_samples_ = false;
  std::map<std::string, ProcessesListed> lists_;
  std::string batch_;
  Packer packer_{[this](Time time, Event::Body body) { send(time, std::move(body)); }};
};

}  // namespace gputare
