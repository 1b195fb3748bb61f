#pragma once

#include <span>
#include <string>

#include "report/style.hpp"
#include "validate/results.hpp"

namespace gputare::validate {

/// One trial's results, a line for the GPUs that fared alike.
std::string render_trial(std::span<const FieldCheck> checks, const Style& style);

/// Every result, the verdict on them all, and where the record is. Empty if no trial was planned.
std::string render_validation(const Validation& validation, const Summary& run, const Style& style);

}  // namespace gputare::validate
