#pragma once

#include <array>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/os/link.hpp"
#include "judge/metrics/spec.hpp"
#include "session/client/supervisor.hpp"

namespace gputare {

/// The supervisor's handle on a child that stands between CMD and gputare's output streams, and searches them
/// for the regex metrics. The relay is a process of its own so that neither a reader nor a regex can hold up
/// the supervisor, and so that a server which CMD leaves behind keeps its output after gputare has gone.
class Relay {
 public:
  struct Heard {
    std::vector<Metric> metrics;
    /// The last bytes of both streams.
    std::string tail;
  };

  static Result<Relay> start(std::span<const MetricSpec> specs, bool hides_output);

  /// Returns the descriptors for CMD's standard input, output and error. An empty descriptor leaves that
  /// stream as it is. Close them once CMD has them.
  std::array<UniqueFd, 3> take_streams() { return std::move(streams_); }

  /// What is written from now on counts for no metric.
  void note_end() { link_.send("end"); }
  /// Returns the metrics, after `note_end`. It does not wait for whoever reads gputare's output.
  Heard collect();
  /// Waits until CMD's output is out, or a signal asks gputare to end. Returns why some of the output was
  /// lost.
  std::optional<Error> await_delivery(Supervisor& supervisor, Time deadline);

 private:
  Relay(Link link, std::array<UniqueFd, 3> streams) : link_(std::move(link)), streams_(std::move(streams)) {}

  void listen();

  Link link_;
  std::array<UniqueFd, 3> streams_;
  std::vector<std::string> tail_lines_;
  std::optional<std::vector<Metric>> metrics_;
  std::optional<Error> loss_;
};

}  // namespace gputare
