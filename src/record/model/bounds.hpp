#pragma once

#include "record/model/telemetry_fields.hpp"

// What a number from a file or a driver must keep to.

namespace gputare {

/// So that sums of measurements stay finite. A driver's counter that has fallen below zero reads as this
/// much.
constexpr double too_large_to_measure = 0x1p64;

/// Negative bits would be stored as none, and so pass for a GPU that nothing holds down.
inline bool has_a_wrong_sign(const TelemetryField& field, const Reading<double>& number) {
  return field.is_unsigned && number && *number < 0;
}

}  // namespace gputare
