#pragma once

#include <span>
#include <vector>

#include "base/os/link.hpp"
#include "judge/metrics/spec.hpp"

namespace gputare {

/// One of CMD's output streams on its way through the relay.
struct Channel {
  UniqueFd source;
  /// Nothing hides the output.
  UniqueFd sink;
};

/// The supervisor sends one line, when CMD has ended. The relay's lines each start with one of these. It
/// hangs up once all that CMD wrote has been passed on.
namespace relay_says {
constexpr char output = '|';   // a line of the output's end
constexpr char metrics = '=';  // a `specs` event, after those
constexpr char loss = '!';     // why output could not be passed on
}  // namespace relay_says

/// Passes output on until its last writer has gone, which may be after the supervisor has.
void relay_output(std::vector<Channel> channels, Link supervisor, std::span<const MetricSpec> specs);

}  // namespace gputare
