#pragma once

#include "run/run.hpp"
#include "validate/arguments.hpp"
#include "validate/progress.hpp"

namespace gputare::validate {

struct Validated {
  Validation validation;
  RunResult run;
};

/// Makes `options` fit these wishes: their GPUs, and no gate where another's load is to be watched.
Result<> adapt_options(Options& options, const Wishes& wishes);

/// A run of the load, checked as it goes.
Validated run_validation(const Options& options, const Wishes& wishes, Progress& progress);

bool is_validation(const Summary& run);
/// The same checks, from a stored record.
Result<Validation> check_record(const Path& record);

}  // namespace gputare::validate
