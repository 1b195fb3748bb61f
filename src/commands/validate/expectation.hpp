#pragma once

#include <optional>

#include "commands/validate/results.hpp"
#include "commands/validate/trace.hpp"

namespace gputare::validate {

/// What rules a trial out on this GPU before any reading.
std::optional<Error> why_untried(const Trial& trial, const GpuTrace& gpu);

bool can_apply(const GpuTrace& gpu, LoadKind kind);

/// What was measured in a stretch, and what the load leads one to expect. The result has no mark yet. `since`
/// is the step's start.
Measurement read_stretch(const Trial& trial, const StepOrdered& step, const LoadApplied& load,
                         const GpuTrace& gpu, Time since);

/// What is subtracted from this GPU's observations: memory counts from its level at rest.
double baseline(const Trial& trial, const GpuTrace& gpu);

/// A change of less than this could be noise.
double least_change(Unit unit, double level);

}  // namespace gputare::validate
