#pragma once

#include "base/reading.hpp"
#include "node/driver/nvidia/nvml_types.hpp"

namespace gputare::nvidia {

inline Reading<double> number_in(const nvml::FieldValue& field) {
  switch (field.valueType) {
    case nvml::double_type: return field.value.dVal;
    case nvml::unsigned_type: return static_cast<double>(field.value.uiVal);
    case nvml::unsigned_long_type: return static_cast<double>(field.value.ulVal);
    case nvml::unsigned_long_long_type: return static_cast<double>(field.value.ullVal);
    case nvml::long_long_type: return static_cast<double>(field.value.sllVal);
    case nvml::int_type: return static_cast<double>(field.value.siVal);
    case nvml::unsigned_short_type: return static_cast<double>(field.value.usVal);
    default: return Missing::garbled;
  }
}

/// The call succeeds even if every field fails, so each field has a code of its own.
inline nvml::Return code_of(const nvml::FieldValue& field) {
  // A driver answers "invalid argument" to an id that is newer than itself.
  return field.nvmlReturn == nvml::invalid_argument ? nvml::not_supported : field.nvmlReturn;
}

}  // namespace gputare::nvidia
