#pragma once

#include <string>

#include "exports/junit.hpp"
#include "validate/results.hpp"

namespace gputare::validate {

/// One JSON document.
std::string validation_json(const Validation& validation, const Summary& run);

/// A suite for each GPU and a case for each field. What kept the validation from running is an error case.
exports::TestReport validation_junit(const Validation& validation, const Summary& run);

}  // namespace gputare::validate
