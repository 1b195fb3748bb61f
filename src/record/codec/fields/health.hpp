#pragma once

#include "record/model/health.hpp"

namespace gputare {

void fields(auto& f, GpuHealth& x) {
  f("vbios", x.vbios);
  f("corrected_error_count", x.corrected_errors);
  f("uncorrected_error_count", x.uncorrected_errors);
  f("rows_remapped_correctable_count", x.rows_remapped_correctable);
  f("rows_remapped_uncorrectable_count", x.rows_remapped_uncorrectable);
  f("remap_pending", x.remap_pending);
  f("remap_failed", x.remap_failed);
  f("pages_retired_count", x.pages_retired);
  f("pages_retired_single_bit_count", x.pages_retired_single_bit);
  f("pages_retired_double_bit_count", x.pages_retired_double_bit);
  f("retirement_pending", x.retirement_pending);
  f("retirement_failed", x.retirement_failed);
  f("recovery_action", x.recovery_action);
  f("pcie_generation", x.pcie_generation);
  f("pcie_top_generation", x.pcie_top_generation);
  f("pcie_width", x.pcie_width);
  f("pcie_top_width", x.pcie_top_width);
  f("pcie_replay_count", x.pcie_replays);
  f("application_clock_mhz", x.application_clock);
  f("application_memory_clock_mhz", x.application_memory_clock);
  f("power_limit_watts", x.power_limit);
  f("default_power_limit_watts", x.default_power_limit);
  f("memory_temperature_celsius", x.memory_temperature);
  f("slowdown_temperature_celsius", x.slowdown_temperature);
  f("memory_reserved_bytes", x.memory_reserved);
  f("encoder_busy_ratio", x.encoder_busy);
  f("decoder_busy_ratio", x.decoder_busy);
}

void fields(auto& f, HealthRead& x) {
  f("gpu", x.gpu);
  fields(f, x.health);
}

}  // namespace gputare
