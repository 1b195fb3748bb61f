#pragma once

#include <functional>

#include "node/load/device.hpp"

namespace gputare::load {

using StretchSink = std::function<void(LoadApplied)>;

/// Applies one order, until its duration is over or `must_end` says so, which is asked every few
/// milliseconds. `report` gets at least one event. The last event comes when the step's memory is free again,
/// and has any error.
void run_step(Device& device, const ApplyLoad& order, const std::function<bool()>& must_end,
              const StretchSink& report);

}  // namespace gputare::load
