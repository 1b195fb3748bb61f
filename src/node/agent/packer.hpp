#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "record/model/message.hpp"
#include "record/model/sample_window.hpp"

namespace gputare {

/// How long a GPU's samples are gathered into one event, `age` into this watch. Zero keeps them apart.
Seconds window_width(const Watch& watch, Seconds age);

/// Keeps the events of a long run, or of a large job, few and small. It packs samples into windows, and thins
/// out the host's samples and the process lists that differ only in their sizes and counters. Each GPU's
/// events stay in order.
class Packer {
 public:
  using Send = std::function<void(Time, Event::Body)>;

  explicit Packer(Send send) : send_(std::move(send)) {}

  /// Sends whatever is left of the last watch, and starts a new one.
  void restart(Time now, const Watch& watch);
  void take(Time time, Event::Body body);
  /// Sends the windows whose time is up. Without it, a GPU that hangs would keep its last one.
  void send_due(Time now);
  void send_window(const std::string& gpu);

 private:
  struct Held {
    std::vector<TimedSample> samples;
    Time due;
    std::optional<ProcessesListed> sent_list;
    Time list_sent_at;
    /// The latest list, if it shows more memory than the one sent, and nothing else that is new.
    std::optional<ProcessesListed> grown_list;
  };

  [[nodiscard]] Seconds width(Time now) const { return window_width(watch_, now - started_); }
  void take_sample(Time time, Sampled sampled);
  void take_list(Time time, ProcessesListed listed);
  void take_host(Time time, const HostSampled& host);
  void send_list(Time time, ProcessesListed listed);

  Send send_;
  Watch watch_;
  Time started_;
  std::map<std::string, Held> gpus_;
  std::optional<Time> host_sent_at_;
};

}  // namespace gputare
