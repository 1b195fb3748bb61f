#pragma once

#include <string>
#include <string_view>

#include "base/reading.hpp"
#include "base/units.hpp"

namespace gputare {

/// The readings that seldom change, and are read only on request, for `check`, `doctor` and `monitor`.
struct GpuHealth {
  Reading<std::string> vbios;

  /// These are counted since the driver was loaded.
  Reading<Count> corrected_errors;
  Reading<Count> uncorrected_errors;
  Reading<Count> rows_remapped_correctable;
  Reading<Count> rows_remapped_uncorrectable;
  Reading<bool> remap_pending;
  Reading<bool> remap_failed;
  /// Only NVIDIA says why a page was retired.
  Reading<Count> pages_retired;
  Reading<Count> pages_retired_single_bit;
  Reading<Count> pages_retired_double_bit;
  Reading<bool> retirement_pending;
  Reading<bool> retirement_failed;
  /// What the driver wants done, such as "reset the GPU". Empty if nothing.
  Reading<std::string> recovery_action;

  /// The top generation and width are what both the GPU and its slot can do.
  Reading<Count> pcie_generation;
  Reading<Count> pcie_top_generation;
  Reading<Count> pcie_width;
  Reading<Count> pcie_top_width;
  Reading<Count> pcie_replays;

  Reading<Megahertz> application_clock;
  Reading<Megahertz> application_memory_clock;
  Reading<Watts> power_limit;
  Reading<Watts> default_power_limit;
  Reading<Celsius> memory_temperature;
  /// The temperature at which the GPU starts to slow itself.
  Reading<Celsius> slowdown_temperature;
  Reading<Bytes> memory_reserved;
  Reading<Ratio> encoder_busy;
  Reading<Ratio> decoder_busy;
};

struct HealthRead {
  static constexpr std::string_view tag = "health";

  std::string gpu;
  GpuHealth health;
};

/// Whether a program caused this Xid, by a bad address or by being killed, so that the GPU is sound.
bool is_application_xid(int xid);

/// A few words on an Xid. They are empty for one that we do not know.
std::string_view xid_meaning(int xid);

}  // namespace gputare
