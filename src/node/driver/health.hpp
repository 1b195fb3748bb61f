#pragma once

#include "base/os/files.hpp"
#include "record/model/health.hpp"

namespace gputare {

/// A health report in which every reading is missing for the same reason.
GpuHealth health_without_readings(Missing why);

/// Reads the PCIe link of the device in this sysfs folder, from the files that every PCI device has.
void read_pcie_link(const Path& device, GpuHealth& health);

/// Lowers the link's top generation and width to those of the port that `device` hangs on, if sysfs shows
/// one.
void limit_to_slot(const Path& device, GpuHealth& health);

}  // namespace gputare
