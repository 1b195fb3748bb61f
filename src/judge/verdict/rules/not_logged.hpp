#pragma once

#include <span>

#include "judge/verdict/gpu_watch.hpp"

namespace gputare::rules {

/// For a run that was made from a log, once its GPUs have concluded: adds `not-logged`, and `Summary::log`.
void judge_as_a_log(Summary& summary, const RunContext& run, std::span<const GpuWatch* const> gpus,
                    Seconds interval);

}  // namespace gputare::rules
