#pragma once

#include <optional>

#include "sim/model/health.hpp"
#include "sim/nvml/call.hpp"

namespace gputare::sim::nvml {

/// A GPU with ECC retires pages before Ampere, and remaps rows from then on.
template <class Figure>
std::optional<unsigned> repair_figure(const Call& call, EventKind kind, Figure Repairs::* figure) {
  const bool remaps = call.spec().architecture >= Architecture::ampere;
  return only_if(call.spec().data_centre && remaps == (kind == EventKind::remap),
                 static_cast<unsigned>(repairs(call.node, call.device.gpu, kind).*figure));
}

}  // namespace gputare::sim::nvml
