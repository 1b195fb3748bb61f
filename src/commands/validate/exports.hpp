#pragma once

#include <string>

#include "commands/validate/results.hpp"
#include "output/exports/run_exports.hpp"

namespace gputare::validate {

/// A validation as one JSON document.
std::string validation_json(const Validation& validation, const Summary& run);

/// A suite for each GPU and a case for each field. What kept the validation from running is an error case.
output::TestReport validation_junit(const Validation& validation, const Summary& run);

/// The results, each field's readings beside what was expected, and the run's timelines with a phase for each
/// field.
output::Document validation_document(const Validation& validation, output::JudgedRun run);

/// What goes into a validation's files. The result refers to both arguments.
output::Contents validation_contents(const Validation& validation, const output::JudgedRun& run);

}  // namespace gputare::validate
