#pragma once

#include <string>
#include <vector>

#include "record/model/validation.hpp"

namespace gputare::validate {

/// The steps of a trial on these GPUs, not yet numbered: a rest, the ramp or the maximum, another rest, and
/// each GPU alone. `heavy` is the load for power and clock.
std::vector<StepOrdered> plan_steps(const Trial& trial, const std::vector<std::string>& gpus, LoadKind heavy);

/// The step that follows a trial in which a sensor has failed.
StepOrdered plan_aftermath(const Trial& trial, const std::vector<std::string>& gpus);

/// "a ramp in 15 steps, then each GPU alone".
std::string describe_plan(const Trial& trial);

/// The length of the last part of a stretch, whose samples make its reading. Before that part, sensors still
/// show the previous stretch.
Seconds reading_window(Field field, Seconds stretch);

/// After how many stretches a step is given up, if a reading has neither matched nor been found wrong.
int most_stretches(const Trial& trial, const StepOrdered& step);
/// How many misses in a row are forgiven.
int allowed_misses(const Trial& trial);

}  // namespace gputare::validate
