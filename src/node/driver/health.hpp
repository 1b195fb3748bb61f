#pragma once

#include "base/os/files.hpp"
#include "record/model/health.hpp"

namespace gputare {

/// Every reading is missing for one reason.
GpuHealth health_without_readings(Missing why);

/// The link of the PCI device in this folder of sysfs, by what the kernel shows of any device.
void read_pcie_link(const Path& device, GpuHealth& health);

/// Lowers the link's top generation and width to those of the port that `device` hangs on, if sysfs shows
/// one.
void limit_to_slot(const Path& device, GpuHealth& health);

}  // namespace gputare
