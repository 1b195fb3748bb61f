#pragma once

#include <memory>
#include <vector>

#include "node/agent/pacing.hpp"
#include "node/driver/driver.hpp"
#include "record/model/message.hpp"

namespace gputare {

/// One GPU's profiling counters, at a pace of their own.
class ProfileReader {
 public:
  /// Ends the last watch. Nothing if no field is wanted.
  std::optional<ProfilingOpened> restart(Device& device, const Profile& wanted);

  /// Adds the counters to a tick's sample if they are due within `slack`, or at a full look.
  void add_to(Sample& sample, Seconds slack, bool full_look);

 private:
  std::vector<int> fields_;
  OpenedProfiler profiler_;
  Pace pace_;
};

}  // namespace gputare
