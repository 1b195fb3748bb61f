// One row of a real GPU's log, which the simulated driver shows in place of the model's own readings.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

namespace gputare::sim {

/// In the units of nvidia-smi: percent, MHz, watts and °C.
enum class Column : std::uint8_t { busy, clock, memory_clock, power, power_limit, temperature, reasons };

struct LoggedRow {
  /// None where the log has no such column, or no value in its cell.
  std::array<std::optional<double>, static_cast<std::size_t>(Column::reasons) + 1> cells{};

  std::optional<double>& operator[](Column column) { return cells.at(static_cast<std::size_t>(column)); }
  std::optional<double> operator[](Column column) const { return cells.at(static_cast<std::size_t>(column)); }
};

}  // namespace gputare::sim
